"""The calibrated parameters of the detector, as a model card stores them."""

from typing import Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from meltwatch.core.schema import StrictModel

KEYHOLE_FEATURE_COUNT = 33
TEXTURE_FEATURE_COUNT = 162
RIM_FEATURE_COUNT = 4
FEATURE_COUNT = TEXTURE_FEATURE_COUNT + KEYHOLE_FEATURE_COUNT + RIM_FEATURE_COUNT
FEATURE_GROUPS = {
    "texture": slice(0, TEXTURE_FEATURE_COUNT),
    "keyhole": slice(TEXTURE_FEATURE_COUNT, FEATURE_COUNT - RIM_FEATURE_COUNT),
    "rim": slice(FEATURE_COUNT - RIM_FEATURE_COUNT, FEATURE_COUNT),
}
"""Each group has its own distance: a change of the keyhole would be lost among the textures."""
IDLE_GRID_SIZE = 16
LIMIT_SAMPLE_COUNTS = (1, 3, 7, 20)
"""The window lengths, in samples, at which `GroupParameters.limits` is calibrated."""


class GroupParameters(StrictModel):
    """A Gaussian model of one feature group on good welds."""

    centre: list[float]
    whitening: list[list[float]]
    """The norm of `(features - centre) @ whitening` is the Mahalanobis distance."""
    limits: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat]
    """The largest accepted distance of a window's median, for each of LIMIT_SAMPLE_COUNTS."""


class FaultPrototype(StrictModel):
    """A labelled bad class, for a model that has no classifier."""

    label: str
    offset: list[float] = Field(min_length=FEATURE_COUNT, max_length=FEATURE_COUNT)
    """From the good centre to the class's median, in whitened features."""
    min_projection: PositiveFloat
    """A window that lies further along `offset` than this fraction of it is not good."""
    max_distance: PositiveFloat
    """Such a window is of this class if it is this close to the median, and unknown otherwise."""


class OodParameters(StrictModel):
    """Everything that `OodDetector` needs. It holds at any frame rate."""

    keyhole_radius_px: PositiveFloat
    """In the preprocessed image."""
    min_sharpness: float
    """An outlier with less edge sharpness is taken to be obscured by fume."""
    min_motion: NonNegativeFloat
    """With less motion the image is still. 0 if the calibration data had no consecutive frames."""
    groups: dict[str, GroupParameters]
    faults: list[FaultPrototype] = Field(default=[], max_length=127)

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.groups.keys() != FEATURE_GROUPS.keys():
            raise ValueError(f"groups must be {list(FEATURE_GROUPS)}, got {list(self.groups)}")
        for name, group in self.groups.items():
            size = FEATURE_GROUPS[name].stop - FEATURE_GROUPS[name].start
            if {len(group.centre), len(group.whitening), *map(len, group.whitening)} != {size}:
                raise ValueError(
                    f"groups.{name} must have {size} values in centre and a whitening of shape "
                    f"({size}, {size})"
                )
        return self


class IdleTemplate(StrictModel):
    """How a lit plate looks with the beam off."""

    grid: list[PositiveFloat] = Field(min_length=IDLE_GRID_SIZE**2, max_length=IDLE_GRID_SIZE**2)
    """The median of `compute_brightness_grids` over idle frames."""
    max_contrast: PositiveFloat
