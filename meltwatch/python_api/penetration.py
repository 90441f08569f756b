"""`meltwatch.analyze`, and the model argument that it shares with `meltwatch.evaluate`."""

from collections.abc import Callable
from os import PathLike, fspath
from typing import get_args

from meltwatch.camera.recordings.array_conversion import ArrayFormat, ChannelOrder
from meltwatch.core.errors import InputError
from meltwatch.evaluation.analysis import Analysis, analyze_recording
from meltwatch.evaluation.classified_frames import ClassifiedFrame
from meltwatch.inspection.program import Program
from meltwatch.models.penetration.bundle import ModelBundle, load_model
from meltwatch.models.penetration.card import NetworkName
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.session import Provider
from meltwatch.python_api.recordings import Source, open_source

type ModelArgument = ModelBundle | str | PathLike[str]


def analyze(
    source: Source,
    model: ModelArgument,
    *,
    fps: float | None = None,
    program: Program | None = None,
    split: bool = False,
    bit_depth: int | None = None,
    channel_order: ChannelOrder | None = None,
    network: NetworkName = "small",
    provider: Provider = "auto",
    on_frame: Callable[[ClassifiedFrame], object] | None = None,
) -> Analysis:
    """Classify every frame of `source`, and return the verdict of each weld.

    Args:
        source: Anything that `open_recording` takes, or its result.
        model: The result of `load_model`, a model directory, or "demo".
        fps: The camera's frame rate. For arrays, None selects the rate on the model's card.
        program: The limits. None selects the recorded program, or else the default limits.
        split: If true, segment the frames into welds at idle gaps. If false, they are one weld.
        bit_depth: As in `open_recording`.
        channel_order: As in `open_recording`.
        network: Which network of the model to run.
        provider: The ONNX Runtime execution provider.
        on_frame: Called with each classified frame, in order.
    """
    bundle = resolve_model(model, provider)
    classifier = FrameClassifier(bundle, network, provider)
    with open_source(source, bundle.card, fps, ArrayFormat(bit_depth, channel_order)) as recording:
        bundle.check_frame_size(recording.info.width, recording.info.height, str(recording.path))
        return analyze_recording(recording, classifier, program, split=split, on_frame=on_frame)


def resolve_model(model: ModelArgument, provider: Provider) -> ModelBundle:
    """Load `model` if it is a path. Reject an unknown `provider`, which would act as `auto`."""
    providers = get_args(Provider)
    if provider not in providers:
        raise InputError(f"provider must be one of {', '.join(providers)}, got {provider!r}.")
    return model if isinstance(model, ModelBundle) else load_model(fspath(model))
