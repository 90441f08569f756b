"""Selects the training data: the validation split, and a budget of labelled frames.

Splits are by weld. Frames of one weld are highly correlated, so a split by frame would
overestimate the accuracy.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.dataset import DatasetWeld
from meltwatch.datasets.welds.labels import LabelInterval

MIN_WELDS_FOR_VALIDATION = 3
"""A class with this many welds contributes at least one to validation."""
IDLE_BUDGET_WEIGHT = 0.25
"""The label budget of `idle` relative to that of a class. Idle frames vary little."""


def split_by_weld(
    welds: Sequence[DatasetWeld], validation_fraction: float, seed: int
) -> tuple[list[DatasetWeld], list[DatasetWeld]]:
    """Return the training and validation welds, stratified by class.

    Every label remains in training, as do unlabelled welds. Copies of a recording are on the
    same side. Validation is empty unless it has two classes, which accuracy requires.
    """
    labels_by_fingerprint: dict[str, set[str]] = defaultdict(set)
    for weld in welds:
        labels_by_fingerprint[weld.fingerprint] |= weld.labels
    held_out = _select_validation_fingerprints(
        labels_by_fingerprint, validation_fraction, random.Random(seed)
    )
    validation_labels = {label for key in held_out for label in labels_by_fingerprint[key]}
    if len(validation_labels - {IDLE}) < 2:
        held_out = set()
    return (
        [weld for weld in welds if weld.fingerprint not in held_out],
        [weld for weld in welds if weld.fingerprint in held_out],
    )


def _select_validation_fingerprints(
    labels_by_fingerprint: dict[str, set[str]], validation_fraction: float, rng: random.Random
) -> set[str]:
    """Select greedily, starting with the rarest class because it has the fewest candidates."""
    fingerprints = rng.sample(sorted(labels_by_fingerprint), len(labels_by_fingerprint))
    total_counts = Counter(label for labels in labels_by_fingerprint.values() for label in labels)
    training_counts = total_counts.copy()
    held_out: set[str] = set()
    classes = sorted(total_counts.keys() - {IDLE}, key=lambda name: (total_counts[name], name))
    for class_name in classes:
        total_count = total_counts[class_name]
        min_count = int(validation_fraction > 0 and total_count >= MIN_WELDS_FOR_VALIDATION)
        target_count = max(round(validation_fraction * total_count), min_count)
        for fingerprint in fingerprints:
            if total_count - training_counts[class_name] >= target_count:
                break
            labels = labels_by_fingerprint[fingerprint]
            if (
                fingerprint not in held_out
                and class_name in labels
                and all(training_counts[label] > 1 for label in labels)
            ):
                held_out.add(fingerprint)
                training_counts.subtract(labels)
    return held_out


def count_labelled_frames(welds: Sequence[DatasetWeld]) -> int:
    return sum(interval.end - interval.start + 1 for weld in welds for interval in weld.intervals)


def apply_label_budget(welds: Sequence[DatasetWeld], budget: int, seed: int) -> list[DatasetWeld]:
    """Return the welds with at most `budget` labelled frames in total.

    The frames are selected round-robin over classes and then over welds.
    """
    if count_labelled_frames(welds) <= budget:
        return list(welds)
    rng = np.random.default_rng(seed)
    ranked_frames = []
    for label in sorted({label for weld in welds for label in weld.labels}):
        candidates = [
            (rank + rng.random(), weld_index, frame_number)
            for weld_index, weld in enumerate(welds)
            for rank, frame_number in enumerate(_sample_frame_numbers(weld, label, budget, rng))
        ]
        weight = IDLE_BUDGET_WEIGHT if label == IDLE else 1
        ranked_frames += [
            (rank / weight, label, weld_index, frame_number)
            for rank, (_, weld_index, frame_number) in enumerate(sorted(candidates))
        ]
    intervals_by_weld: list[list[LabelInterval]] = [[] for _ in welds]
    for _, label, weld_index, frame_number in sorted(ranked_frames)[:budget]:
        intervals_by_weld[weld_index].append(LabelInterval(frame_number, frame_number, label))
    return [
        replace(weld, intervals=sorted(intervals, key=lambda interval: interval.start))
        for weld, intervals in zip(welds, intervals_by_weld, strict=True)
    ]


def _sample_frame_numbers(
    weld: DatasetWeld, label: str, max_count: int, rng: np.random.Generator
) -> list[int]:
    """Return up to `max_count` numbers of the frames with `label`, in random order."""
    ranges = [
        np.arange(interval.start, interval.end + 1)
        for interval in weld.intervals
        if interval.label == label
    ]
    return rng.permutation(np.concatenate(ranges))[:max_count].tolist() if ranges else []
