"""Validation during pre-training: kNN accuracy and detection of representation collapse."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from meltwatch.datasets.welds.sampling import UNLABELLED, FrameSample, IndexArray
from meltwatch.training.functional import get_image_batch, global_average_pool, standardize_images
from meltwatch.training.loop import TrainingError
from meltwatch.training.runtime import use_mixed_precision

MIN_PROBE_FRAMES = 32
MAX_PROBE_FRAMES = 256
MIN_FEATURE_STD = 0.002
MIN_PROJECTION_STD = 0.1


def validate_encoder(
    encoder: nn.Module, sample: FrameSample, projection_std: float
) -> dict[str, float]:
    """Return the features' normalized standard deviation ("spread") and "knn_accuracy", if defined.

    Args:
        encoder: The backbone, in evaluation mode.
        projection_std: `compute_normalized_std` of the last batch's SimSiam projections.

    Raises:
        TrainingError: The representation has collapsed. The loss does not reveal this, because a
            collapse minimizes it.
    """
    indices = _select_probe_indices(sample)
    features = extract_features(encoder, sample, indices)
    feature_std = float(compute_normalized_std(features))
    if feature_std < MIN_FEATURE_STD or projection_std < MIN_PROJECTION_STD:
        raise TrainingError(
            f"Pre-training collapsed: the normalized standard deviation is {feature_std:.2g} for "
            f"the features (minimum {MIN_FEATURE_STD}) and {projection_std:.2g} for the "
            f"projections (minimum {MIN_PROJECTION_STD}). Check that the recordings and --roi "
            "contain the melt pool, or try another --seed."
        )
    is_labelled = sample.class_indices[indices] != UNLABELLED
    labelled_indices = indices[is_labelled]
    accuracy = compute_knn_accuracy(
        features[is_labelled],
        sample.class_indices[labelled_indices],
        sample.weld_indices[labelled_indices],
    )
    return {"spread": feature_std} | ({} if accuracy is None else {"knn_accuracy": accuracy})


@torch.no_grad()
def extract_features(encoder: nn.Module, sample: FrameSample, indices: IndexArray) -> Tensor:
    """Return pooled features (n, feature_dim) of the uncropped frames at `indices`.

    `encoder` must be in evaluation mode.
    """
    device = next(encoder.parameters()).device
    batches = (
        standardize_images(get_image_batch(sample, batch_indices).to(device))
        for batch_indices in torch.tensor(indices).split(64)
    )
    with use_mixed_precision():
        return torch.cat([global_average_pool(encoder(images)).cpu() for images in batches])


def compute_normalized_std(vectors: Tensor) -> Tensor:
    """Return the total standard deviation of the L2-normalized rows of `vectors` (n, d).

    It is 0 for identical directions and 1 for a uniform distribution on the unit sphere.
    """
    return normalize(vectors.float()).var(0, correction=0).sum().sqrt()


def compute_knn_accuracy(
    features: Tensor, labels: IndexArray, weld_indices: IndexArray
) -> float | None:
    """Return the paper's 2-nearest-neighbour accuracy, with neighbours from other welds only.

    The nearer neighbour breaks ties, so this equals 1-nearest-neighbour accuracy. Frames whose
    class occurs in no other weld are excluded. Return None if fewer than two classes remain.
    """
    is_other_weld = weld_indices[:, None] != weld_indices
    is_scored = (is_other_weld & (labels[:, None] == labels)).any(1)
    if len(set(labels[is_scored])) < 2:
        return None
    unit_features = normalize(features)
    similarities = (unit_features @ unit_features.T).numpy()
    nearest_indices = np.where(is_other_weld, similarities, -np.inf).argmax(1)
    return float((labels[nearest_indices] == labels)[is_scored].mean())


def _select_probe_indices(sample: FrameSample) -> IndexArray:
    """Subsample the labelled frames, and add others if there are fewer than MIN_PROBE_FRAMES."""
    indices = _subsample_evenly(
        np.flatnonzero(sample.class_indices != UNLABELLED), MAX_PROBE_FRAMES
    )
    if len(indices) >= MIN_PROBE_FRAMES:
        return indices
    return np.union1d(
        indices, _subsample_evenly(np.arange(len(sample.weld_indices)), MIN_PROBE_FRAMES)
    )


def _subsample_evenly(indices: IndexArray, max_count: int) -> IndexArray:
    return indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices)), dtype=np.int64)]
