"""`Frame`, and the `FrameSource` interface of cameras, recordings and the simulator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.unsignedinteger[Any]]
"""A grayscale image of shape (height, width): uint8, or uint16 above 8 bits."""

type SourceKind = Literal["genicam", "recording", "simulated"]

SIMULATED_PARTS_SOURCE = "simulated-parts"


@dataclass(slots=True)
class Frame:
    """One image. The source may reuse the `pixels` buffer for its next frame."""

    pixels: Pixels
    number: int
    """Starts at 0. Each skipped number is a lost frame."""
    time_s: float
    """The capture time, relative to the source's first frame."""


@dataclass(frozen=True, slots=True)
class SourceInfo:
    """The properties that all frames of a source share."""

    kind: SourceKind
    name: str
    width: int
    height: int
    fps: float
    bit_depth: int = 8
    simulated: bool = False
    settings: Mapping[str, float | str] = field(default_factory=dict)
    """The camera settings that are known, named as in the `[camera]` section of station.toml."""
    power_w: float | None = None
    speed_mm_s: float | None = None

    @property
    def is_camera(self) -> bool:
        """Whether the frames come from a live camera, which has its own clock and settings."""
        return self.kind == "genicam"


class FrameSource(Protocol):
    """A camera, a recording or the simulator."""

    @property
    def info(self) -> SourceInfo: ...

    def iter_frames(self) -> Iterator[Frame]:
        """Yield the frames in order. A camera blocks for each; other sources are not paced."""
        ...

    def close(self) -> None: ...


def get_source_kind(source: str) -> SourceKind | Literal["none"]:
    """Classify the `source` setting. Any value that is not a keyword is a recording's path."""
    match source:
        case "genicam" | "simulated" | "none":
            return source
        case _ if source == SIMULATED_PARTS_SOURCE:
            return "simulated"
        case _:
            return "recording"
