"""The report's learning curve: validation accuracy as a function of the number of labels."""

from dataclasses import replace

import numpy as np
import torch

from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.sampling import UNLABELLED, FrameSample, read_frame_sample
from meltwatch.training.penetration.data import TrainingData
from meltwatch.training.penetration.finetuning import (
    ClassificationTask,
    FinetuningSettings,
    finetune_network,
)
from meltwatch.training.penetration.networks import TextureExtractor, create_small_network
from meltwatch.training.penetration.pseudo_labels import compute_class_medians, compute_embeddings

LEARNING_CURVE_NOTE = (
    "Each point of accuracy against labels is a short run of the small network from those labels "
    "alone. It shows the trend; the model itself trained for longer."
)
LABEL_FRACTIONS = (1 / 16, 1 / 4, 1)
MAX_VALIDATION_FRAMES = 1000


def compute_learning_curve(
    data: TrainingData,
    texture_extractor: TextureExtractor | None,
    settings: FinetuningSettings,
    seed: int,
) -> dict[int, float]:
    """Train a small network for each of LABEL_FRACTIONS, and return its accuracy by label count.

    Accuracy excludes `idle`. The result is empty if no other labelled validation frame exists.
    """
    if data.validation_dataset is None:
        return {}
    validation = read_frame_sample(
        data.validation_dataset.welds, data.preprocessing["small"], MAX_VALIDATION_FRAMES, seed
    )
    is_scored = validation.get_class_mask(set(validation.classes) - {IDLE})
    if not is_scored.any():  # All validation labels refer to frames missing from the recordings.
        return {}
    expected = np.array(validation.classes)[validation.class_indices[is_scored]]
    accuracy_by_label_count = {}
    for fraction in LABEL_FRACTIONS:
        sample = _subsample_labels(data.samples["small"], fraction, seed)
        task = ClassificationTask.from_labels(sample, data.ok_classes)
        label_count, class_names = int(task.targets.sum()), np.array(sample.classes)
        torch.manual_seed(seed)
        network = create_small_network(texture_extractor)
        stage_name = f"Learning curve, {label_count} labels"
        finetune_network(stage_name, network, task, settings, seed, checkpoint_path=None)
        is_labelled, is_welding_class = task.targets.any(axis=1), class_names != IDLE
        prototypes = compute_class_medians(
            compute_embeddings(network, sample.images[is_labelled]), task.targets[is_labelled]
        )
        embeddings = compute_embeddings(network, validation.images[is_scored])
        distances = np.linalg.norm(embeddings[:, None] - prototypes[is_welding_class], axis=2)
        predicted = class_names[is_welding_class][distances.argmin(axis=1)]
        accuracy_by_label_count[label_count] = float(np.mean(predicted == expected))
    return accuracy_by_label_count


def _subsample_labels(sample: FrameSample, fraction: float, seed: int) -> FrameSample:
    """Keep a random `fraction` of each class's labels, and at least one."""
    rng, labels = np.random.default_rng(seed), sample.class_indices.copy()
    for class_index in range(len(sample.classes)):
        indices = rng.permutation(np.flatnonzero(labels == class_index))
        labels[indices[max(1, round(fraction * len(indices))) :]] = UNLABELLED
    return replace(sample, class_indices=labels)
