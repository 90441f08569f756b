"""Pseudo-labels: a trained network's confident predictions as targets for unlabelled frames."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from meltwatch.datasets.welds.sampling import UNLABELLED, FrameSample
from meltwatch.training.penetration.finetuning import UNKNOWN_DISTANCE, ClassificationTask
from meltwatch.training.penetration.networks import EmbeddingNetwork
from meltwatch.training.runtime import get_device, use_mixed_precision

CONFIDENCE_THRESHOLD = 0.8
SMOOTHING_RADIUS = 2
"""Probabilities are averaged over this many frames before and after each frame."""


def add_pseudo_labels(teacher: EmbeddingNetwork, task: ClassificationTask) -> ClassificationTask:
    """Return a copy of `task` with the pseudo-labels of `teacher` among its targets."""
    embeddings = compute_embeddings(teacher, task.sample.images)
    return replace(task, targets=compute_pseudo_targets(embeddings, task))


@torch.no_grad()
def compute_embeddings(
    network: EmbeddingNetwork, images: NDArray[np.float16]
) -> NDArray[np.float32]:
    """Return embeddings (n, d) of `images` (n, h, w). `network` itself stays on its device."""
    device = get_device()
    network = deepcopy(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = []
    for batch in torch.from_numpy(images).split(64):
        with use_mixed_precision():
            _, embeddings = network(batch.to(device, torch.float32)[:, None])
        batches.append(embeddings.float().cpu())
    return torch.cat(batches).numpy()


def compute_class_medians(
    embeddings: NDArray[np.float32], targets: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return prototypes (classes, d) from `embeddings` (n, d) and `targets` (n, classes)."""
    return np.stack([np.median(embeddings[column > 0], axis=0) for column in targets.T])


def compute_pseudo_targets(
    embeddings: NDArray[np.float32], task: ClassificationTask
) -> NDArray[np.float32]:
    """Return `task.targets` with sharpened class probabilities for confident unlabelled frames.

    A frame is confident if its predicted class's smoothed probability exceeds CONFIDENCE_THRESHOLD.
    """
    sample = task.sample
    prototypes = compute_class_medians(embeddings, task.targets)
    distances = np.linalg.norm(embeddings[:, None] - prototypes, axis=2)
    logits = -2 * np.pad(distances, ((0, 0), (0, 1)), constant_values=UNKNOWN_DISTANCE)
    probabilities = softmax(logits, axis=1)
    smoothed = _smooth_over_time(probabilities, sample)[:, :-1]
    predicted = probabilities[:, :-1].argmax(axis=1)
    # A weld can contain a novel defect that resembles a non-defect class. Such a class is therefore
    # allowed as a pseudo-label only in the welds that have a true label of that class.
    is_allowed = np.zeros((sample.weld_indices.max() + 1, len(sample.classes)), bool)
    np.logical_or.at(is_allowed, sample.weld_indices, task.targets > 0)
    is_allowed[:, ~np.array(task.is_non_defect_class)] = True
    is_confident = smoothed[np.arange(len(predicted)), predicted] > CONFIDENCE_THRESHOLD
    is_accepted = (
        is_confident
        & is_allowed[sample.weld_indices, predicted]
        & (sample.class_indices == UNLABELLED)
    )
    sharpened = smoothed**2 / np.sum(smoothed**2, axis=1, keepdims=True).clip(1e-12)
    return np.where(is_accepted[:, None], sharpened, task.targets).astype(np.float32)


def _smooth_over_time(
    probabilities: NDArray[np.float64], sample: FrameSample
) -> NDArray[np.float64]:
    """Return the moving average over consecutive frames of the same weld."""
    total, count = np.zeros_like(probabilities), np.zeros((len(probabilities), 1))
    for shift in range(-SMOOTHING_RADIUS, SMOOTHING_RADIUS + 1):
        is_neighbour = np.roll(sample.weld_indices, shift) == sample.weld_indices
        is_neighbour &= np.roll(sample.frame_numbers, shift) == sample.frame_numbers - shift
        total += is_neighbour[:, None] * np.roll(probabilities, shift, axis=0)
        count += is_neighbour[:, None]
    return total / count
