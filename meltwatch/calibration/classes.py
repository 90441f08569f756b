"""Selection and validation of the dataset classes that count as good."""

from collections.abc import Sequence

from meltwatch.core.errors import InputError
from meltwatch.core.states import PENETRATED
from meltwatch.datasets.welds.dataset import Dataset
from meltwatch.datasets.welds.labels import normalize_label

MAX_CLASS_COUNT = 32


def select_ok_classes(dataset: Dataset, requested_classes: Sequence[str]) -> list[str]:
    """Return `requested_classes`, normalized and sorted, or `penetrated` if none is requested.

    Raises InputError unless `dataset` has frames of each of them.
    """
    ok_classes = sorted({normalize_label(name) for name in requested_classes}) or [PENETRATED]
    classes = dataset.classes
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"{dataset.path} has {len(classes)} different labels; the limit is {MAX_CLASS_COUNT}. "
            "Check that the label column holds class names."
        )
    if missing_classes := [name for name in ok_classes if name not in classes]:
        raise InputError(
            f"{dataset.path} has no frame labelled {missing_classes[0]} (its classes: "
            f"{', '.join(classes) or 'none'}). Label some, or specify the good classes with --ok."
        )
    return ok_classes


def require_bad_class(dataset: Dataset, ok_classes: Sequence[str]) -> None:
    """Raise InputError if every class of `dataset` is good, since a network needs both kinds."""
    if set(dataset.classes) <= set(ok_classes):
        raise InputError(
            f"{dataset.path} has no frame of a bad class, only {', '.join(dataset.classes)}. "
            "Also label a frame interval of a defective weld, or make a model from good welds "
            "alone: run `meltwatch teach` without --model."
        )
