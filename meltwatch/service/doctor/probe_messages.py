"""The messages between the doctor and its camera probe process."""

from dataclasses import dataclass
from pathlib import Path

from meltwatch.camera.frame import SourceInfo
from meltwatch.camera.genicam.config import CameraConfig


@dataclass(frozen=True)
class ProbeJob:
    """Doctor to probe: the camera configuration, and whether to acquire frames with it."""

    camera: CameraConfig
    open_camera: bool


@dataclass(frozen=True)
class DiscoveryResult:
    """Probe to doctor, first: the GenTL producers, and the cameras that they enumerate."""

    producer_paths: list[Path]
    camera_descriptions: list[str]
    errors: list[str]


@dataclass(frozen=True)
class StreamStatistics:
    """Probe to doctor, second, if `open_camera`: the result of a short acquisition."""

    info: SourceInfo
    received_count: int
    lost_count: int
    measured_fps: float
    """From the frame numbers and timestamps, so lost frames do not lower it."""
