"""Converts arrays of any dtype and channel layout to grayscale pixels, or names the problem."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.reader import check_frame_size, convert_to_grayscale
from meltwatch.core.errors import InputError

type ChannelOrder = Literal["rgb", "bgr"]

MAX_CHANNEL_COUNT = 4
"""An axis up to this length is a channel axis; a frame's height and width must exceed it."""
FLOAT_TOLERANCE = 1e-5
"""How far rounding errors may put a floating-point value outside 0 to 1."""
_UINT16_MAX = 65535


def is_single_frame(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is (height, width) or (height, width, channels), and not a stack."""
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= MAX_CHANNEL_COUNT)


@dataclass(frozen=True)
class ArrayFormat:
    """The properties of frames that an array's dtype and shape do not determine."""

    bit_depth: int | None = None
    channel_order: ChannelOrder | None = None

    def __post_init__(self) -> None:
        if self.bit_depth not in (None, *range(8, 17)):
            raise InputError(f"bit_depth must be an integer from 8 to 16, got {self.bit_depth!r}.")
        if self.channel_order not in (None, "rgb", "bgr"):
            raise InputError(f"channel_order must be 'rgb' or 'bgr', got {self.channel_order!r}.")

    def get_bit_depth(self, dtype: np.dtype[Any]) -> int | None:
        """Return the bit depth of converted frames of `dtype`, or None if it must be inferred."""
        return 16 if dtype.kind == "f" else self.bit_depth

    def convert_frame(self, frame: NDArray[Any], name: str) -> Pixels:
        """Return `frame` as uint8 or uint16 grayscale. `name` is the subject of error messages."""
        if frame.dtype.kind not in "uif":
            raise InputError(
                f"{name} has the dtype {frame.dtype}. Give integers, or floats from 0 to 1."
            )
        frame = self._select_channels(_move_channels_last(frame, name), name)
        convert_values = self._scale_floats if frame.dtype.kind == "f" else self._cast_integers
        return convert_to_grayscale(convert_values(frame, name), name, self.channel_order == "bgr")

    def _select_channels(self, frame: NDArray[Any], name: str) -> NDArray[Any]:
        """Return a gray (height, width) or a colour (height, width, 3) view, without alpha."""
        if frame.shape[2] == 1:
            return frame[..., 0]
        if self.channel_order:
            return frame[..., :3]
        if all(
            np.array_equal(frame[..., 0], frame[..., index], equal_nan=True) for index in (1, 2)
        ):
            return frame[..., 0]
        raise InputError(
            f"{name} is in colour, and an array does not state its channel order. Convert it to "
            "grayscale, or in Python pass channel_order='rgb' or 'bgr' (OpenCV's order)."
        )

    def _scale_floats(self, frame: NDArray[Any], name: str) -> NDArray[Any]:
        if self.bit_depth is not None:
            raise InputError(
                f"{name} has the dtype {frame.dtype}, but bit_depth applies only to integers. "
                "Omit it, and scale floats so that the camera's full scale is 1."
            )
        low, high = float(frame.min()), float(frame.max())
        if not -FLOAT_TOLERANCE <= low <= high <= 1 + FLOAT_TOLERANCE:
            raise InputError(
                f"{name} has {frame.dtype} values from {low:g} to {high:g}, but floats must be "
                "from 0 to 1. Divide by the camera's full scale (255 for 8 bits), or give integers."
            )
        values = frame if frame.dtype == np.float64 else frame.astype(np.float32, copy=False)
        # This scales, rounds and saturates in one pass.
        return cv2.addWeighted(values, _UINT16_MAX, values, 0, 0, dtype=cv2.CV_16U)

    def _cast_integers(self, frame: NDArray[Any], name: str) -> NDArray[Any]:
        if frame.itemsize == 1 and self.bit_depth not in (None, 8):
            raise InputError(
                f"{name} has the dtype {frame.dtype}, which cannot hold bit_depth="
                f"{self.bit_depth}. Omit bit_depth."
            )
        bit_depth = self.bit_depth or min(8 * frame.itemsize, 16)
        if frame.dtype.kind == "i" or bit_depth < 8 * frame.itemsize:
            low, high = int(frame.min()), int(frame.max())
            if low < 0 or high >> bit_depth:
                raise InputError(
                    f"{name} has values from {low} to {high}, outside the {bit_depth}-bit range "
                    f"of 0 to {(1 << bit_depth) - 1}. Give the camera's raw values and bit depth."
                )
        return frame.astype(np.uint8 if bit_depth == 8 else np.uint16, copy=False)


def _move_channels_last(frame: NDArray[Any], name: str) -> NDArray[Any]:
    """Return a (height, width, channels) view of `frame`, or raise InputError for its shape."""
    image = frame[..., None] if frame.ndim == 2 else frame
    if image.ndim == 3 and image.shape[0] <= MAX_CHANNEL_COUNT < image.shape[2]:
        image = np.moveaxis(image, 0, -1)
    if (
        image.ndim != 3
        or image.shape[2] not in (1, 3, 4)
        or min(image.shape[:2]) <= MAX_CHANNEL_COUNT
    ):
        raise InputError(
            f"{name} has the shape {frame.shape}. A frame must be (height, width), or have 1, 3 "
            f"or 4 channels as its first or last axis, and exceed {MAX_CHANNEL_COUNT}x"
            f"{MAX_CHANNEL_COUNT} pixels. The first axis of a stack must be time."
        )
    check_frame_size(image.shape[1], image.shape[0], name)
    return image
