"""Stage 2 of SimPhysNet: prototypical few-shot training, extended with outlier exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from meltwatch.calibration.augmentation import RandomAugmentation
from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.sampling import FrameSample, IndexArray
from meltwatch.training.loop import Batch, Curves, run_training_loop
from meltwatch.training.penetration.networks import EmbeddingNetwork
from meltwatch.training.penetration.outlier_exposure import (
    add_haze,
    erase_detail,
    generate_non_weld_image,
)

EPISODE_SIZE = 36
"""Support and query frames per episode, summed over all classes."""
MIN_FRAMES_PER_CLASS = 6
OUTLIERS_PER_TYPE = 5
"""An episode has this many erased frames, and this many non-weld images."""
HAZE_PROBABILITY = 0.25
UNKNOWN_DISTANCE = 3.0
"""The constant distance of the `unknown` class, which wins if every prototype is farther."""
OUTLIER_WEIGHT = 0.15
COMPACTNESS_WEIGHT = 0.05
PHYSICS_WEIGHT = 0.1
OUTLIER_CURVE_KEY = "strangers"
"""The outlier loss's key in the stored format of training.json."""


@dataclass(frozen=True)
class FinetuningSettings:
    step_count: int
    learning_rate: float


@dataclass(frozen=True)
class ClassificationTask:
    """Frames with their classification targets."""

    sample: FrameSample
    ok_classes: Sequence[str]
    targets: NDArray[np.float32]
    """(frames, classes). A row is one-hot, a soft pseudo-label, or zero for an excluded frame."""

    @classmethod
    def from_labels(cls, sample: FrameSample, ok_classes: Sequence[str]) -> Self:
        """Create one-hot targets, which exclude the unlabelled frames."""
        one_hot = sample.class_indices[:, None] == np.arange(len(sample.classes))
        return cls(sample, ok_classes, one_hot.astype(np.float32))

    @property
    def is_non_defect_class(self) -> list[bool]:
        """For each class, whether it is ok or idle. No outlier may be assigned to such a class."""
        return [name in (*self.ok_classes, IDLE) for name in self.sample.classes]


class EpisodeSampler:
    """Samples class-balanced, augmented episodes, in the layout that PrototypicalLoss expects."""

    def __init__(self, task: ClassificationTask) -> None:
        self._task = task
        sample, has_target = task.sample, task.targets.any(axis=1)
        self._indices_by_class = [
            np.flatnonzero(has_target & (task.targets.argmax(axis=1) == class_index))
            for class_index in range(len(sample.classes))
        ]
        self._probabilities_by_class = [
            _get_sampling_probabilities(sample.weld_indices[indices])
            for indices in self._indices_by_class
        ]
        self._ok_indices = np.flatnonzero(sample.get_class_mask(task.ok_classes))
        self._frames_per_class = max(MIN_FRAMES_PER_CLASS, EPISODE_SIZE // len(sample.classes))

    def __call__(self, _step: int, rng: np.random.Generator) -> Batch:
        sample = self._task.sample
        distributions = zip(self._indices_by_class, self._probabilities_by_class, strict=True)
        indices = np.stack(
            [
                rng.choice(candidates, self._frames_per_class, p=probabilities)
                for candidates, probabilities in distributions
            ],
            axis=1,
        )
        inlier_indices, inlier_count = indices.ravel(), indices.size
        outlier_source_indices = rng.choice(self._ok_indices, OUTLIERS_PER_TYPE)
        images = [
            RandomAugmentation.sample_parameters(rng).transform_image(sample.images[index])
            for index in (*inlier_indices, *outlier_source_indices)
        ]
        for index in np.flatnonzero(rng.random(inlier_count) < HAZE_PROBABILITY):
            images[index] = add_haze(images[index], rng)
        images[inlier_count:] = [
            create_outlier(image, rng)
            for create_outlier in (erase_detail, generate_non_weld_image)
            for image in images[inlier_count:]
        ]
        return {
            "images": torch.from_numpy(np.stack(images))[:, None],
            "targets": torch.from_numpy(self._task.targets[indices]),
            "time_s": torch.from_numpy(sample.time_s[inlier_indices]).float(),
            "power_w": torch.from_numpy(sample.power_w[inlier_indices]).float(),
            "speed_mm_s": torch.from_numpy(sample.speed_mm_s[inlier_indices]).float(),
        }


def _get_sampling_probabilities(weld_indices: IndexArray) -> NDArray[np.float64]:
    """Return frame probabilities under which a weld's total is proportional to √(frame count)."""
    weights = np.bincount(weld_indices)[weld_indices] ** -0.5
    return np.asarray(weights / weights.sum())


class PrototypicalLoss(nn.Module):
    """The prototypical network loss (Snell et al., 2017), with an additional `unknown` class.

    Logits are negative Euclidean distances to the class means of the support frames. The total adds
    an outlier exposure term, the mean distance to the target prototype, and `physics_loss`.
    """

    def __init__(
        self,
        network: EmbeddingNetwork,
        is_non_defect_class: list[bool],
        physics_loss: nn.Module | None,
    ) -> None:
        super().__init__()
        self.network, self.physics_loss = network, physics_loss
        # An erased frame's target is `unknown`. A defect class has partial weight, because the
        # frame can resemble a real defect.
        weights = [0 if is_non_defect else 0.2 for is_non_defect in is_non_defect_class] + [1]
        self.erased_log_weights = nn.Buffer(torch.tensor(weights).log())

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the scalar "loss" and its terms, for k frames of each of c classes.

        Args:
            batch: "images" (k·c + 2·OUTLIERS_PER_TYPE, 1, h, w) holds the inliers with their
                classes interleaved, then the erased frames, then the non-weld images. The first
                third of the inliers is the support set. "targets" is (k, c, c). "time_s",
                "power_w" and "speed_mm_s" are (k·c,).
        """
        frames_per_class, class_count, _ = batch["targets"].shape
        support_size = frames_per_class // 3 * class_count
        feature_map, embeddings = self.network(batch["images"])
        with torch.autocast(embeddings.device.type, enabled=False):
            embeddings = embeddings.float()
            support = embeddings[:support_size].view(-1, class_count, embeddings.shape[1])
            prototypes = support.mean(dim=0)
            distances = ((embeddings[:, None] - prototypes).square().sum(dim=2) + 1e-6).sqrt()
            logits = -2 * nn.functional.pad(
                distances[support_size:], (0, 1), value=UNKNOWN_DISTANCE
            )
            query_log_p, erased_log_p, non_weld_log_p = logits.log_softmax(dim=1).tensor_split(
                [-2 * OUTLIERS_PER_TYPE, -OUTLIERS_PER_TYPE]
            )
            targets = batch["targets"].flatten(0, 1)
            cross_entropy = -(targets[support_size:] * query_log_p[:, :-1]).sum(dim=1).mean()
            erased_loss = -(erased_log_p + self.erased_log_weights).logsumexp(dim=1).mean()
            outlier_loss = erased_loss - non_weld_log_p[:, -1].mean()
            compactness = (targets * distances[: len(targets)]).sum(dim=1).mean()
            total = cross_entropy + OUTLIER_WEIGHT * outlier_loss + COMPACTNESS_WEIGHT * compactness
        losses = {"classes": cross_entropy, OUTLIER_CURVE_KEY: outlier_loss, "loss": total}
        if self.physics_loss is not None:
            features = feature_map[:support_size].mean(dim=(2, 3))
            process = (batch[key][:support_size] for key in ("time_s", "power_w", "speed_mm_s"))
            losses["physics"] = self.physics_loss(features, *process)
            losses["loss"] = total + PHYSICS_WEIGHT * losses["physics"]
        return losses


def finetune_network(
    stage_name: str,
    network: EmbeddingNetwork,
    task: ClassificationTask,
    settings: FinetuningSettings,
    seed: int,
    checkpoint_path: Path | None,
    physics_loss: nn.Module | None = None,
) -> Curves:
    """Train `network` in place on episodes of `task`.

    Args:
        stage_name: Prefix of progress lines and error messages.
        task: If its targets are a teacher's pseudo-labels, this is knowledge distillation.
        checkpoint_path: File to resume from and save to. None disables checkpoints.
        physics_loss: The PhysicsLoss from pre-training, which is trained jointly.
    """
    loss = PrototypicalLoss(network, task.is_non_defect_class, physics_loss)
    optimizer = torch.optim.AdamW(
        loss.parameters(), settings.learning_rate, weight_decay=0.05, fused=True
    )
    return run_training_loop(
        stage_name,
        loss,
        EpisodeSampler(task),
        step_count=settings.step_count,
        optimizer=optimizer,
        seed=seed,
        checkpoint_path=checkpoint_path,
    )
