"""Features of recorded and of augmented clips, assigned to cross-validation folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meltwatch.calibration.augmentation import RandomAugmentation
from meltwatch.calibration.sequences import FrameSequence
from meltwatch.core.arrays import FloatArray, TimeArray
from meltwatch.models.penetration.ood.features import FeatureExtractor, MotionMeter
from meltwatch.models.penetration.ood.keyhole import compute_median
from meltwatch.models.penetration.ood.parameters import LIMIT_SAMPLE_COUNTS

FOLD_COUNT = 5
AUGMENTED_CLIP_COUNT = 200
MIN_WELDS_FOR_SPREAD = 3
"""Fewer welds do not show how good welds differ. Augmentation and limits are then narrow, because
a real shallow weld differs little from a good one."""


@dataclass(frozen=True)
class Clip:
    """The features of consecutive samples. The first axis of each array is the sample."""

    weld_name: str
    fold: int
    times_s: TimeArray
    vectors: FloatArray
    sharpness: FloatArray
    motion: FloatArray
    is_augmented: bool

    def compute_window_medians(self, sample_count: int, min_sharpness: float) -> FloatArray:
        """Return the medians of overlapping windows of sharp samples, one window for each row.

        A clip with fewer than `sample_count` sharp samples gives the median of those.
        """
        vectors = self.vectors[self.sharpness >= min_sharpness]
        if not len(vectors):
            return vectors
        windows = sliding_window_view(vectors, min(sample_count, len(vectors)), axis=0)
        return compute_median(windows[:: max(1, sample_count // 3)])


def extract_clip(
    sequence: FrameSequence, extractor: FeatureExtractor, fold: int = 0, is_augmented: bool = False
) -> Clip:
    """Return the features of every frame of `sequence`."""
    features = extractor.extract_features(np.asarray(sequence.images, np.float32))
    motion = np.fromiter(map(MotionMeter().measure_motion, features.thumbnails), np.float32)
    arrays = sequence.times_s, features.vectors, features.sharpness, motion
    return Clip(sequence.weld_name, fold, *arrays, is_augmented)


def extract_clips(
    sequences: Sequence[FrameSequence], extractor: FeatureExtractor, rng: np.random.Generator
) -> list[Clip]:
    """Return a clip for each sequence, and clips of short, randomly augmented parts of them."""
    assigned = _assign_folds(sequences)
    clips = [extract_clip(sequence, extractor, fold) for sequence, fold in assigned]
    has_few_welds = len({each.weld_name for each in sequences}) < MIN_WELDS_FOR_SPREAD
    length = LIMIT_SAMPLE_COUNTS[-1]
    for index in np.resize(rng.permutation(len(assigned)), AUGMENTED_CLIP_COUNT):
        sequence, fold = assigned[index]
        start = int(rng.integers(max(len(sequence.times_s) - length, 0) + 1))
        part = sequence.select_frames(slice(start, start + length))
        augmentation = RandomAugmentation.sample_parameters(rng, 0.3 if has_few_welds else 0.6)
        flip_signs = (1.0, 1.0) if has_few_welds else augmentation.flip_signs
        augmentation = replace(augmentation, gain=augmentation.gain**0.6, flip_signs=flip_signs)
        part = replace(part, images=np.array(list(map(augmentation.transform_image, part.images))))
        clips.append(extract_clip(part, extractor, fold, is_augmented=True))
    return clips


def _assign_folds(sequences: Sequence[FrameSequence]) -> list[tuple[FrameSequence, int]]:
    """Assign whole welds to folds. A single weld is cut into consecutive intervals."""
    if len(sequences) > 1:
        return [(sequence, index % FOLD_COUNT) for index, sequence in enumerate(sequences)]
    (sequence,) = sequences
    folds = np.arange(len(sequence.times_s)) * FOLD_COUNT // len(sequence.times_s)
    return [(sequence.select_frames(folds == fold), fold) for fold in np.unique(folds).tolist()]
