"""Selection of the region of interest, and of the input size of the small network and detector."""

import math

from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import Dataset
from meltwatch.models.penetration.card import Preprocessing
from meltwatch.models.penetration.preprocessing import plan_preprocessing

type Roi = tuple[int, int, int, int]
"""A region of interest: x, y, width and height in pixels."""

MIN_ROI_SIZE_PX = 32
SMALL_INPUT_SIZE_PX = 88
MIN_INPUT_SIZE_PX = 64


def resolve_roi(dataset: Dataset, roi: Roi | None) -> Roi:
    """Return `roi` after validating it, or the whole frame if it is None."""
    if roi is None:
        return 0, 0, dataset.width, dataset.height
    x, y, width, height = roi
    is_inside = min(x, y) >= 0 and x + width <= dataset.width and y + height <= dataset.height
    if not is_inside or min(width, height) < MIN_ROI_SIZE_PX:
        raise InputError(
            f"--roi {x},{y},{width},{height} must be inside the {dataset.width}x{dataset.height} "
            f"frames and at least {MIN_ROI_SIZE_PX}x{MIN_ROI_SIZE_PX} px. Change --roi."
        )
    return roi


def plan_small_input(roi: Roi) -> Preprocessing:
    """Return a smaller, faster input for a small region, which implies a high frame rate."""
    *_, width, height = roi
    size_px = max(MIN_INPUT_SIZE_PX, round(math.sqrt(width * height) / 2))
    return plan_preprocessing(roi, min(SMALL_INPUT_SIZE_PX, size_px))
