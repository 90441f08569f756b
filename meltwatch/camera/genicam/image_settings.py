"""Reads the camera settings that affect the image, for recordings and model cards."""

import hashlib
from collections.abc import Iterable, Iterator

from meltwatch.camera.genicam.config import AUTO_FEATURES, FEATURE_NAMES, RAW_FEATURES
from meltwatch.camera.genicam.feature_map import FeatureMap

_IMAGE_SETTINGS = (
    *("pixel_format", "offset_x", "offset_y"),
    *("exposure_us", "gain_db", "gamma", "black_level"),
)
"""Stored cards hold these keys, so the way in which each is read must not change."""
IMAGE_FEATURES = (
    *("ReverseX", "ReverseY", "RegionMode", "CenterX", "CenterY"),
    *("BinningHorizontal", "BinningVertical", "BinningHorizontalMode", "BinningVerticalMode"),
    *("BinningModeHorizontal", "BinningModeVertical", "BinningX", "BinningY"),
    *("DecimationHorizontal", "DecimationVertical"),
    *("DecimationHorizontalMode", "DecimationVerticalMode"),
    *("ExposureMode", "SensorShutterMode", "ShutterMode", "SensorReadoutMode", "VideoMode"),
    *("AdcBitDepth", "SensorBitDepth", "DigitalShift", "GainConversion", "ConversionGain"),
    *("GammaEnabled", "GammaSelector", "LUTEnable", "LUTMode"),
    *("HDRMode", "HdrMode", "HDREnable", "HDREnabled", "MultiSlopeMode", "SequencerMode"),
    *("Sharpness", "SharpnessEnable", "SharpnessEnabled", "SharpnessEnhancement"),
    *("Sharpening", "SharpeningEnable", "NoiseReduction", "BslContrast", "BslBrightness"),
    *("TestPattern", "TestImageSelector"),
)
"""Standard and vendor features that are recorded by their own names, if the camera has them."""
NON_IMAGE_PREFIXES = (
    *("Gev", "GVSP", "GVCP", "U3v", "Cxp", "Stream", "Packet", "Transfer", "Device", "Ptp"),
    *("Acquisition", "Trigger", "Action", "Counter", "Timer", "UserOutput", "UserSet"),
    *("LineSelector", "LineMode", "LineSource", "LineInverter", "LineDebounce", "Event", "Chunk"),
)
"""The transport, timing and I/O features. Any other in `[camera.features]` may affect the image."""


def read_image_settings(
    features: FeatureMap, configured_names: Iterable[str]
) -> dict[str, float | str]:
    """Return the values by setting or feature name. `configured_names` is `[camera.features]`."""
    values = dict(_read_named_settings(features))
    raw_names = [name for setting, name in RAW_FEATURES.items() if setting not in values]
    extra_names = [name for name in configured_names if not name.startswith(NON_IMAGE_PREFIXES)]
    for name in (*raw_names, *IMAGE_FEATURES, *extra_names):
        is_automatic = features.read_value(f"{name}Auto") == "Continuous"
        values[name] = "auto" if is_automatic else features.read_value(name)
    if values["LUTEnable"] and (table := features.find_node("LUTValueAll")) is not None:
        values["LUTValueAll"] = hashlib.sha256(table.get(table.length)).hexdigest()[:16]
    return {name: _normalize_value(value) for name, value in values.items() if value is not None}


def _read_named_settings(features: FeatureMap) -> Iterator[tuple[str, float | str]]:
    for setting in _IMAGE_SETTINGS:
        auto_feature = AUTO_FEATURES.get(setting)
        if auto_feature and features.read_value(auto_feature) == "Continuous":
            yield setting, "auto"
        elif setting == "gamma" and features.read_value("GammaEnable") is False:
            yield setting, 1.0
        elif (value := features.read_value(*FEATURE_NAMES[setting])) is not None:
            yield setting, value


def _normalize_value(value: float | str) -> float | str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else round(float(value), 4)
