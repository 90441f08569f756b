"""`meltwatch.evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path

from meltwatch.camera.recordings.array_conversion import ArrayFormat, ChannelOrder
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import DatasetWeld, build_dataset, open_dataset
from meltwatch.datasets.welds.labels import LabelInterval, parse_class_name
from meltwatch.evaluation.dataset_evaluation import Evaluation, evaluate_model
from meltwatch.inspection.program import Program
from meltwatch.models.penetration.card import ModelCard, NetworkName
from meltwatch.models.session import Provider
from meltwatch.python_api.penetration import ModelArgument, resolve_model
from meltwatch.python_api.recordings import Source, open_source

_IN_MEMORY_DATASET_PATH = Path("<welds>")


def evaluate(
    dataset: str | PathLike[str] | Mapping[str, Sequence[Source]],
    model: ModelArgument,
    *,
    program: Program | None = None,
    fps: float | None = None,
    bit_depth: int | None = None,
    channel_order: ChannelOrder | None = None,
    network: NetworkName = "small",
    provider: Provider = "auto",
) -> Evaluation:
    """Measure a model on labelled welds that are not in its training data.

    Args:
        dataset: A data set's directory, or a list of welds for each class. A weld is any source
            that `analyze` takes, and its class labels all its frames.

    The other parameters are those of `analyze`.
    """
    bundle, array_format = resolve_model(model, provider), ArrayFormat(bit_depth, channel_order)
    with ExitStack() as stack:
        if isinstance(dataset, Mapping):
            welds = list(_open_welds(dataset, bundle.card, fps, array_format, stack))
            opened_dataset = build_dataset(_IN_MEMORY_DATASET_PATH, welds)
        elif not isinstance(dataset, str | PathLike):
            raise InputError(
                "dataset must be a directory, or a mapping from each class to a list of welds, "
                f"got {type(dataset).__name__}."
            )
        elif array_format != ArrayFormat():
            raise InputError(
                f"bit_depth and channel_order apply only to arrays. Omit them for {dataset}."
            )
        else:
            opened_dataset = open_dataset(fspath(dataset))
        if not opened_dataset.classes:
            raise InputError(
                f"{opened_dataset.path} has no labelled frame of welding. Add some to labels.csv."
            )
        return evaluate_model(opened_dataset, bundle, network, provider, fps, program)


def _open_welds(
    sources_by_class: Mapping[str, Sequence[Source]],
    card: ModelCard,
    fps: float | None,
    array_format: ArrayFormat,
    stack: ExitStack,
) -> Iterator[DatasetWeld]:
    """Yield a weld named `class[index]` for each source. `stack` closes those that stay open."""
    for class_name, sources in sources_by_class.items():
        label = parse_class_name(str(class_name), "dataset")
        if not isinstance(sources, list | tuple):  # Each frame of a stack would become a weld.
            raise InputError(
                f"dataset[{class_name!r}] must be a list of welds, got {type(sources).__name__}."
            )
        for index, source in enumerate(sources):
            name = f"{class_name}[{index}]"
            try:
                recording = stack.enter_context(open_source(source, card, fps, array_format))
                fingerprint = recording.fingerprint
            except InputError as error:
                raise type(error)(f"{name}: {error}") from error
            intervals = [LabelInterval(0, len(recording) - 1, label)]
            fields = name, recording.path, len(recording), fingerprint, intervals
            if isinstance(source, str | PathLike) and array_format == ArrayFormat():
                recording.close()  # Many open files would exceed the descriptor limit.
                yield DatasetWeld(*fields)
            else:
                yield DatasetWeld(*fields, recording=recording)
