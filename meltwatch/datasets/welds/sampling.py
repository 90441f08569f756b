"""Reads a bounded, class-balanced sample of a data set's frames, preprocessed for a network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from meltwatch.core.errors import InputError
from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.dataset import DatasetWeld
from meltwatch.models.penetration.card import Preprocessing
from meltwatch.models.penetration.preprocessing import preprocess_frame

type IndexArray = NDArray[np.int64]

UNLABELLED = -1
BLOCK_SIZE = 20
"""Consecutive frames per block. Pseudo-labels are smoothed over consecutive frames."""
UNLABELLED_RANK_FACTOR = 3
"""One unlabelled block is sampled for this many blocks of each label."""
DEFAULT_DARK_LEVEL = 0.05
"""A frame whose peak is at most this fraction of full scale has neither beam nor illumination."""
NOISE_FLOOR = 0.025
"""The approximate maximum of a camera's black level and noise, as a fraction of full scale."""


@dataclass(frozen=True)
class FrameSample:
    """Parallel arrays with one row per frame, sorted by weld and then by frame number."""

    images: NDArray[np.float16]
    """Shape (frames, height, width). Full scale is 1."""
    classes: Sequence[str]
    weld_indices: IndexArray
    frame_numbers: IndexArray
    class_indices: IndexArray
    """Indices into `classes`, or `UNLABELLED`."""
    time_s: NDArray[np.float64]
    power_w: NDArray[np.float64]
    """NaN if the recording does not state it."""
    speed_mm_s: NDArray[np.float64]
    """NaN if the recording does not state it."""

    def get_class_mask(self, class_names: Iterable[str]) -> NDArray[np.bool_]:
        """Return a mask of the frames whose label is in `class_names`."""
        names = set(class_names)
        indices = [index for index, name in enumerate(self.classes) if name in names]
        return np.isin(self.class_indices, indices)

    def split_into_blocks(self) -> list[IndexArray]:
        """Return the row indices of each block of consecutive frames."""
        block_indices = self.frame_numbers // BLOCK_SIZE
        is_boundary = (np.diff(self.weld_indices) != 0) | (np.diff(block_indices) != 0)
        return np.split(np.arange(len(self.weld_indices)), np.flatnonzero(is_boundary) + 1)


def select_blocks(welds: Sequence[DatasetWeld], max_frames: int, seed: int) -> list[list[int]]:
    """Return the sorted block indices to read from each weld, `max_frames` frames at most.

    Selection is round-robin over labels and then over welds, so that rare labels are included.
    """
    rng = np.random.default_rng(seed)
    candidates_by_label: dict[str | None, list[tuple[float, int, int]]] = defaultdict(list)
    for weld_index, weld in enumerate(welds):
        labels_by_block: dict[int, set[str | None]] = defaultdict(set)
        for interval in weld.intervals:
            for block in range(interval.start // BLOCK_SIZE, interval.end // BLOCK_SIZE + 1):
                labels_by_block[block].add(interval.label)
        block_counts: Counter[str | None] = Counter()
        for block in rng.permutation(ceil(weld.frame_count / BLOCK_SIZE)).tolist():
            for label in sorted(labels_by_block.get(block, {None}), key=str):
                block_counts[label] += 1
                rank_in_weld = block_counts[label] + rng.random()
                candidates_by_label[label].append((rank_in_weld, weld_index, block))
    ranked_blocks = sorted(
        (rank * (UNLABELLED_RANK_FACTOR if label is None else 1), weld_index, block)
        for label, candidates in candidates_by_label.items()
        for rank, (_, weld_index, block) in enumerate(sorted(candidates))
    )
    selected_blocks: list[list[int]] = [[] for _ in welds]
    remaining_frames = max_frames
    for weld_index, block in dict.fromkeys((index, block) for _, index, block in ranked_blocks):
        remaining_frames -= min(BLOCK_SIZE, welds[weld_index].frame_count - block * BLOCK_SIZE)
        if remaining_frames < 0:
            break
        selected_blocks[weld_index].append(block)
    return [sorted(blocks) for blocks in selected_blocks]


def read_frame_sample(
    welds: Sequence[DatasetWeld],
    preprocessing: Preprocessing,
    max_frames: int,
    seed: int,
    progress: Callable[[int], Iterable[int]] = range,
) -> FrameSample:
    """Read and preprocess at most `max_frames` frames, whatever the recordings' length.

    `progress` is called like `range` with the weld count, and may display a progress bar.
    """
    classes = sorted({label for weld in welds for label in weld.labels})
    selected_blocks = select_blocks(welds, max_frames, seed)
    images = np.empty((max_frames, preprocessing.height, preprocessing.width), np.float16)
    index_rows: list[tuple[int, int, int]] = []
    measurement_rows: list[tuple[float, float | None, float | None]] = []
    for weld_index in progress(len(welds)):
        weld, blocks = welds[weld_index], set(selected_blocks[weld_index])
        with weld.open_recording() as recording:
            info = recording.info
            for frame_number in recording.frame_numbers:
                if frame_number // BLOCK_SIZE not in blocks:
                    continue
                frame, label = recording.read_frame(frame_number), weld.get_label(frame_number)
                image = preprocess_frame(frame.pixels, info.bit_depth, preprocessing)
                images[len(index_rows)] = image
                class_index = classes.index(label) if label else UNLABELLED
                index_rows.append((weld_index, frame_number, class_index))
                measurement_rows.append((frame.time_s, info.power_w, info.speed_mm_s))
    weld_indices, frame_numbers, class_indices = np.array(index_rows, np.int64).T.copy()
    time_s, power_w, speed_mm_s = np.array(measurement_rows, np.float64).T.copy()
    return FrameSample(
        images=images[: len(index_rows)],
        classes=classes,
        weld_indices=weld_indices,
        frame_numbers=frame_numbers,
        class_indices=class_indices,
        time_s=time_s,
        power_w=power_w,
        speed_mm_s=speed_mm_s,
    )


def estimate_dark_level(sample: FrameSample) -> float:
    """Return `DEFAULT_DARK_LEVEL`, or a lower threshold if the welding frames are dim."""
    peaks = sample.images.max(axis=(1, 2))
    return compute_dark_level(peaks[sample.get_class_mask(set(sample.classes) - {IDLE})])


def compute_dark_level(welding_peaks: NDArray[np.floating]) -> float:
    """Return the dark level, given the maximum of each image with the beam on."""
    median_peak = float(np.median(welding_peaks.astype(float)))
    return min(DEFAULT_DARK_LEVEL, max(0.3 * median_peak, min(NOISE_FLOOR, 0.6 * median_peak)))


def remove_dark_frames(
    sample: FrameSample, dark_level: float, reference: FrameSample | None = None
) -> FrameSample:
    """Remove the frames whose peak is at most `dark_level`: they are idle whatever their label.

    If every idle frame is dark, the class `idle` is removed too, and needs no prototype.

    Args:
        sample: The frames to filter.
        dark_level: The threshold, as a fraction of full scale.
        reference: The same frames at another resolution. If given, its peaks are used, so that
            the same frames are removed from both samples.
    """
    is_lit = (reference or sample).images.max(axis=(1, 2)) > dark_level
    classes = [name for name in sample.classes if np.any(is_lit & sample.get_class_mask([name]))]
    if empty_classes := sorted(set(sample.classes) - {*classes, IDLE}):
        raise InputError(
            f"The class {empty_classes[0]} has no frames above the dark level: each is dark or "
            "was not recorded. Check its rows in labels.csv, and the region of interest."
        )
    new_indices = [
        classes.index(name) if name in classes else UNLABELLED for name in sample.classes
    ]
    arrays = {name: array[is_lit] for name, array in vars(sample).items() if name != "classes"}
    # UNLABELLED is -1, so it indexes the appended last element.
    arrays["class_indices"] = np.array([*new_indices, UNLABELLED])[arrays["class_indices"]]
    return FrameSample(classes=classes, **arrays)
