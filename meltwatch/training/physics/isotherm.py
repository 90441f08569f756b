"""An optional loss term, not in the paper: the melting isotherm must match the melt pool mask."""

import torch
from torch import Tensor
from torch.nn import functional

MASK_SIZE = 16
"""Number of mask cells along the image's shorter side."""
LOGIT_SCALE = 4.0


def estimate_pool_mask(images: Tensor) -> Tensor:
    """Return an approximate soft melt pool mask (n, rows, columns) of `images` (n, 1, h, w).

    The pool is bright by its own emission and dark under auxiliary illumination. The mask therefore
    thresholds the absolute deviation from the image's median, at 25% of its maximum.
    """
    rows, columns = (round(size * MASK_SIZE / min(images.shape[2:])) for size in images.shape[2:])
    cells = functional.adaptive_avg_pool2d(images, (rows, columns))[:, 0]
    contrast = (cells - cells.flatten(1).median(1).values[:, None, None]).abs()
    relative_contrast = contrast / contrast.amax((1, 2), keepdim=True).clamp(min=0.05)
    return torch.sigmoid(20 * (relative_contrast - 0.25))


def get_surface_points(pool_mask: Tensor, field_of_view: float) -> Tensor:
    """Return the centres (n, rows·columns, 3) of the mask's cells, with the beam at the middle.

    `field_of_view` is the dimensionless length of the image's shorter side.
    """
    frame_count, rows, columns = pool_mask.shape
    cell_size = field_of_view / min(rows, columns)
    axes = [
        (torch.arange(count, device=pool_mask.device) - (count - 1) / 2) * cell_size
        for count in (columns, rows)
    ]
    xi, y = torch.meshgrid(axes, indexing="xy")
    points = torch.stack([xi, y, torch.zeros_like(xi)], -1)
    return points.flatten(0, 1).expand(frame_count, -1, -1)


def compute_isotherm_loss(temperature: Tensor, pool_mask: Tensor) -> Tensor:
    """Return the binary cross-entropy between `temperature` > 1 (molten) and `pool_mask`.

    `temperature` is (n, rows·columns) and `pool_mask` is (n, rows, columns).
    """
    molten_logits = LOGIT_SCALE * (temperature - 1)
    return functional.binary_cross_entropy_with_logits(molten_logits, pool_mask.flatten(1))
