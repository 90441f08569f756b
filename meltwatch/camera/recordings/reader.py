"""The interface of all format readers, and the size limit and pixel conversions that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from meltwatch.camera.frame import Pixels
from meltwatch.core.errors import InputError, UnsupportedFormatError

MAX_FRAME_PIXELS = 8192 * 8192


class DamagedFrameError(InputError):
    """One frame cannot be decoded. Other frames of the recording may be intact."""


class FrameReader(ABC):
    """Decodes the frames of one recording by frame number."""

    frame_numbers: Sequence[int]
    """The numbers of the stored frames, ascending."""
    fps: float | None = None
    """A video's nominal rate, which is often the playback rate."""
    camera_fps: float | None = None
    """The acquisition rate that a camera's own file format states."""
    measured_fps: float | None = None
    """The rate that follows from the spacing of the stored frames, if the file records it."""
    bit_depth: int | None = None
    """The number of significant bits, if the file declares it."""
    truncation_reason: str | None = None
    """Why the recording is known to be truncated, as a clause for an error message."""
    is_last_frame_damaged = False
    """Set by `Recording.iter_frames`, here so that all views of a recording share it."""
    notes: Sequence[str] = ()
    """Assumptions made about ambiguous input, as sentences for the user."""

    @abstractmethod
    def read_pixels(self, number: int) -> Pixels:
        """Return frame `number` in grayscale, or raise DamagedFrameError."""

    @abstractmethod
    def describe_frame(self, number: int) -> str:
        """Return the text that identifies frame `number` in error messages."""

    def iter_frames(self) -> Iterator[tuple[int, Pixels | DamagedFrameError]]:
        """Yield each stored frame's number, with its pixels or its decoding error."""
        for number in self.frame_numbers:
            try:
                yield number, self.read_pixels(number)
            except DamagedFrameError as error:
                yield number, error

    def close(self) -> None:  # noqa: B027 - image readers keep no file open.
        """Close any open file."""


class Orientation(NamedTuple):
    """The transform from stored to displayed pixels. The transposition is applied first."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def transform_pixels(self, pixels: Pixels) -> Pixels:
        """Return `pixels` in display orientation. The identity makes no copy."""
        if not any(self):
            return pixels
        pixels = pixels.T if self.transpose else pixels
        return np.ascontiguousarray(
            pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        )


def create_format_error(path: Path, detail: str = "") -> UnsupportedFormatError:
    """Return the error for a file in an unsupported format. `detail` names the variant."""
    return UnsupportedFormatError(
        f"The format of {path} is not supported{f' ({detail})' if detail else ''}. Export it as a "
        "TIFF stack, a directory of PNG or TIFF images, an uncompressed AVI or an .npy stack."
    )


def check_frame_size(width: int, height: int, source_name: str) -> None:
    """Raise InputError if the size from a header exceeds MAX_FRAME_PIXELS."""
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{source_name} is {width}x{height}, above the limit of {MAX_FRAME_PIXELS:,} pixels "
            "per frame. Crop or downscale the recording."
        )


def convert_to_grayscale(
    pixels: cv2.typing.MatLike, source_name: str, is_bgr: bool = False
) -> Pixels:
    """Convert a uint8 or uint16 gray, gray-alpha, RGB or RGBA image to one channel."""
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"{source_name} has {pixels.dtype} pixels. Save it with 8 or 16 bits, unsigned."
        )
    if pixels.ndim == 3:
        conversion = cv2.COLOR_BGR2GRAY if is_bgr else cv2.COLOR_RGB2GRAY
        is_color = pixels.shape[2] >= 3
        pixels = cv2.cvtColor(pixels[..., :3], conversion) if is_color else pixels[..., 0]
    return np.ascontiguousarray(pixels)
