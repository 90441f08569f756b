"""Validates a data set and the data options, splits it by weld, and loads the training frames."""

import math
from dataclasses import dataclass, replace
from functools import partial

from meltwatch.calibration.classes import require_bad_class, select_ok_classes
from meltwatch.calibration.region import MIN_ROI_SIZE_PX, Roi, plan_small_input, resolve_roi
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import Dataset, DatasetWeld
from meltwatch.datasets.welds.sampling import (
    FrameSample,
    estimate_dark_level,
    read_frame_sample,
    remove_dark_frames,
)
from meltwatch.datasets.welds.splits import apply_label_budget, count_labelled_frames, split_by_weld
from meltwatch.models.penetration.card import NetworkName, Preprocessing
from meltwatch.models.penetration.preprocessing import plan_preprocessing
from meltwatch.training.penetration.presets import Preset
from meltwatch.training.runtime import track_progress

VALIDATION_FRACTION = 0.2
MIN_LABELS_FOR_VALIDATION = 50
REFIT_THRESHOLD_FRAMES = 300
"""With fewer training frames, the final model is retrained with the validation welds included."""


@dataclass(frozen=True)
class TrainingData:
    """The validated input of one training run."""

    dataset: Dataset
    ok_classes: list[str]
    training_welds: list[DatasetWeld]
    validation_dataset: Dataset | None
    preprocessing: dict[NetworkName, Preprocessing]
    samples: dict[NetworkName, FrameSample]
    """The same training frames at each network's input size, excluding the dark ones."""
    dark_threshold: float
    """A frame below this intensity is `idle` without inference."""
    refit_data: TrainingData | None = None
    """The training and validation welds together, below REFIT_THRESHOLD_FRAMES."""


def load_training_data(
    dataset: Dataset,
    preset: Preset,
    label_budget: int | None,
    ok_classes: list[str],
    roi: Roi | None,
    seed: int,
) -> TrainingData:
    """Load the frames to train on. Invalid input raises InputError here, before training starts.

    Args:
        label_budget: Maximum number of labelled frames, including validation. None uses all.
        ok_classes: The classes of acceptable welds. An empty list selects the default.
        roi: None selects the whole frame.
    """
    ok_classes = select_ok_classes(dataset, ok_classes)
    require_bad_class(dataset, ok_classes)
    _check_frame_size(dataset)
    preprocessing = _plan_network_inputs(resolve_roi(dataset, roi), preset)
    training_welds, validation_welds = _split_dataset(dataset, label_budget, seed)

    def load_split(welds: list[DatasetWeld], validation_dataset: Dataset | None) -> TrainingData:
        samples, dark_threshold = _read_samples(welds, preprocessing, preset.max_frames, seed)
        return TrainingData(
            dataset, ok_classes, welds, validation_dataset, preprocessing, samples, dark_threshold
        )

    if not validation_welds:
        return load_split(training_welds, None)
    data = load_split(training_welds, replace(dataset, welds=validation_welds))
    if len(data.samples["small"].images) >= REFIT_THRESHOLD_FRAMES:
        return data
    return replace(data, refit_data=load_split(training_welds + validation_welds, None))


def _read_samples(
    welds: list[DatasetWeld],
    preprocessing: dict[NetworkName, Preprocessing],
    max_frames: int,
    seed: int,
) -> tuple[dict[NetworkName, FrameSample], float]:
    """Return each network's sample without its dark frames, and the dark threshold.

    Networks with equal preprocessing share one sample.
    """
    progress = partial(track_progress, "Reading welds")
    samples = {
        transform: read_frame_sample(welds, transform, max_frames, seed, progress)
        for transform in set(preprocessing.values())
    }
    small_sample = samples[preprocessing["small"]]
    threshold = estimate_dark_level(small_sample)
    filtered = {
        transform: remove_dark_frames(sample, threshold, reference=small_sample)
        for transform, sample in samples.items()
    }
    return {name: filtered[transform] for name, transform in preprocessing.items()}, threshold


def _check_frame_size(dataset: Dataset) -> None:
    if min(dataset.width, dataset.height) < MIN_ROI_SIZE_PX:
        raise InputError(
            f"{dataset.path} has frames of {dataset.width}x{dataset.height} px, but training needs "
            f"at least {MIN_ROI_SIZE_PX}x{MIN_ROI_SIZE_PX}. Record with a larger sensor region."
        )


def _plan_network_inputs(roi: Roi, preset: Preset) -> dict[NetworkName, Preprocessing]:
    preprocessing: dict[NetworkName, Preprocessing] = {"small": plan_small_input(roi)}
    if preset.teacher:
        preprocessing["full"] = plan_preprocessing(roi, preset.teacher.input_size_px)
    return preprocessing


def _split_dataset(
    dataset: Dataset, label_budget: int | None, seed: int
) -> tuple[list[DatasetWeld], list[DatasetWeld]]:
    """Return the training and validation welds, with at most `label_budget` labels in total."""
    available_labels = count_labelled_frames(dataset.welds)
    label_count = min(label_budget or math.inf, available_labels)
    fraction = VALIDATION_FRACTION if label_count >= MIN_LABELS_FOR_VALIDATION else 0
    training, validation = split_by_weld(dataset.welds, fraction, seed)
    if label_budget is not None and label_budget < available_labels:
        validation = apply_label_budget(validation, round(fraction * label_budget), seed)
        training = apply_label_budget(
            training, label_budget - count_labelled_frames(validation), seed
        )
    required_labels = {label for weld in dataset.welds for label in weld.labels}
    if required_labels - {label for weld in training for label in weld.labels}:
        raise InputError(
            f"--labels {label_budget} is too few for {len(required_labels)} distinct labels. "
            "Increase --labels."
        )
    return training, validation
