"""Finds copies of one recording in a dataset, so that an evaluation counts them once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.dataset import DatasetWeld
from meltwatch.datasets.welds.labels import group_frame_labels


class DistinctWeld(NamedTuple):
    """The first of several equal recordings, with the labels of all of them."""

    weld: DatasetWeld
    copy_names: list[str]


def merge_copies(welds: Sequence[DatasetWeld], ok_classes: list[str]) -> list[DistinctWeld]:
    """Group `welds` by content. Where the labels of copies conflict, the worst label applies."""
    # A fingerprint covers only a few frames, so recordings that differ briefly can share one.
    fingerprint_counts = Counter(weld.fingerprint for weld in welds)
    groups: dict[str, list[DatasetWeld]] = defaultdict(list)
    for weld in welds:
        is_unique = fingerprint_counts[weld.fingerprint] == 1
        groups[weld.fingerprint if is_unique else _hash_all_frames(weld)].append(weld)
    return [
        DistinctWeld(_merge_labels(group, ok_classes), [weld.name for weld in group[1:]])
        for group in groups.values()
    ]


def _hash_all_frames(weld: DatasetWeld) -> str:
    """Return a hash of every frame's number and its 8 most significant bits."""
    digest = hashlib.sha256(str(weld.frame_count).encode())
    with weld.open_recording() as recording:
        for frame in recording.iter_frames():
            digest.update(str(frame.number).encode())
            digest.update((frame.pixels >> recording.info.bit_depth - 8).astype(np.uint8).tobytes())
    return digest.hexdigest()


def _merge_labels(copies: list[DatasetWeld], ok_classes: list[str]) -> DatasetWeld:
    if len(copies) == 1:
        return copies[0]
    ranks = {"": 0, **dict.fromkeys(ok_classes, 1), IDLE: 2}
    labels = [
        max((weld.get_label(number) or "" for weld in copies), key=lambda name: ranks.get(name, 3))
        for number in range(copies[0].frame_count)
    ]
    intervals = [interval for interval in group_frame_labels(labels) if interval.label]
    return replace(copies[0], intervals=intervals)
