"""The `[camera]` section of station.toml, and the supported pixel formats."""

from pathlib import Path
from typing import Literal

from pydantic import (
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from meltwatch.core.schema import StrictModel

type FeatureValue = bool | int | FiniteFloat | str

CAMERA_OPEN_TIMEOUT_S = 30.0
"""For discovery and opening together. Discovery takes up to 1 s for each producer's interface."""
FEATURE_NAMES = {
    "pixel_format": ("PixelFormat",),
    "width": ("Width",),
    "height": ("Height",),
    "offset_x": ("OffsetX",),
    "offset_y": ("OffsetY",),
    "exposure_us": ("ExposureTime", "ExposureTimeAbs"),
    "gain_db": ("Gain", "GainAbs"),
    "gamma": ("Gamma",),
    "black_level": ("BlackLevel", "BlackLevelAbs", "BlackLevelRaw"),
    "trigger": ("TriggerSource",),
    "trigger_activation": ("TriggerActivation",),
    "fps": ("AcquisitionFrameRate", "AcquisitionFrameRateAbs"),
}
"""The standard and legacy feature names of each setting. Settings are written in this order."""
AUTO_FEATURES = {
    "exposure_us": "ExposureAuto",
    "gain_db": "GainAuto",
    "black_level": "BlackLevelAuto",
}
RAW_FEATURES = {"exposure_us": "ExposureTimeRaw", "gain_db": "GainRaw", "gamma": "GammaRaw"}
"""Some cameras have only these, whose units depend on the camera model."""
BIT_DEPTHS = {
    "Mono8": 8,
    "Mono10": 10,
    "Mono10p": 10,
    "Mono12": 12,
    "Mono12p": 12,
    "Mono12Packed": 12,
    "Mono14": 14,
    "Mono16": 16,
}
"""The significant bits of each supported pixel format."""
_INCORRECTLY_DECODED_FORMATS = ("mono10packed", "mono14p")


class CameraConfig(StrictModel):
    """Selects a camera and configures it. An omitted setting keeps the camera's current value."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    cti: Path | None = None
    """The GenTL producer. By default, all producers on GENICAM_GENTL64_PATH are loaded."""
    serial: str | None = None
    """Required if more than one camera is found."""
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    offset_x: NonNegativeInt | None = None
    offset_y: NonNegativeInt | None = None
    fps: PositiveFloat | None = None
    pixel_format: str | None = None
    exposure_us: PositiveFloat | None = None
    gain_db: float | None = None
    gamma: PositiveFloat | None = None
    black_level: float | None = None
    trigger: str | None = None
    """The input line that triggers each frame, such as `Line1`. None selects free-running mode."""
    trigger_activation: Literal["RisingEdge", "FallingEdge", "AnyEdge"] | None = None
    xml: Path | None = None
    """A GenICam description file that overrides the one stored in the camera."""
    features: dict[str, FeatureValue] = Field(default={})
    """Any GenICam features by name. They are written in order, before the other settings."""

    @field_validator("pixel_format")
    @classmethod
    def _normalize_pixel_format(cls, name: str | None) -> str | None:
        """Return the standard spelling of `name`, or raise ValueError if it is unsupported."""
        if name is None:
            return None
        for standard_name in BIT_DEPTHS:
            if standard_name.lower() == name.lower():
                return standard_name
        reason = (
            "is decoded incorrectly by harvesters"
            if name.lower() in _INCORRECTLY_DECODED_FORMATS
            else "is not a supported monochrome format"
        )
        raise ValueError(f"{name} {reason}; use one of {', '.join(BIT_DEPTHS)}")
