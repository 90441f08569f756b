"""Readers for frames in memory: a stack, a list, or an iterable that can be read only once."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.array_conversion import ArrayFormat, is_single_frame
from meltwatch.camera.recordings.reader import FrameReader
from meltwatch.core.errors import InputError

type Frames = NDArray[Any] | Iterable[ArrayLike]

IN_MEMORY_PATH = Path("<frames>")
"""The `path` of a recording that is not a file."""
MAX_SPOOL_MEMORY_BYTES = 128 * 2**20
"""An iterator's frames are moved to a temporary file when they exceed this size."""
_NO_FRAMES_MESSAGE = "There are no frames. Give at least one; an iterator can be read only once."


def open_frames(frames: Frames, array_format: ArrayFormat) -> FrameReader:
    """Return a reader of `frames`. Arrays and sequences are not copied."""
    if hasattr(frames, "__array__") or hasattr(frames, "__array_interface__"):
        stack = _convert_to_array(frames, "The array")
        if stack.ndim not in (2, 3, 4):
            raise InputError(
                f"The array has the shape {stack.shape}. Give (frames, height, width), with an "
                "optional channel axis."
            )
        return _SequenceReader([stack] if is_single_frame(stack.shape) else stack, array_format)
    if isinstance(frames, bytes) or not isinstance(frames, Iterable):
        raise InputError(
            f"Expected a path, an array or an iterable of frames, got {type(frames).__name__}."
        )
    if isinstance(frames, Sequence):
        return _SequenceReader(frames, array_format)
    return _SpoolReader(frames, array_format)


def _convert_to_array(value: object, name: str) -> NDArray[Any]:
    if getattr(value, "palette", None) is not None:  # NumPy would return a PIL image's indices.
        raise InputError(f"{name} is an image with a palette. Convert it to grayscale.")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be converted to a NumPy array: {error}") from error
    if array.ndim == 0:
        raise InputError(f"{name} has the type {type(value).__name__}. Give an array of pixels.")
    return array


class _InMemoryReader(FrameReader):
    """Converts frames, which must all have the dtype and shape of the first."""

    def __init__(self, array_format: ArrayFormat) -> None:
        self._format = array_format
        self._first_layout: tuple[np.dtype[Any], tuple[int, ...]] | None = None

    def describe_frame(self, number: int) -> str:
        return f"Frame {number}"

    def _convert_frame(self, number: int, frame: object) -> Pixels:
        name = self.describe_frame(number)
        array = _convert_to_array(frame, name)
        if self._first_layout is None:
            self._first_layout = array.dtype, array.shape
            self.bit_depth = self._format.get_bit_depth(array.dtype)
        elif (array.dtype, array.shape) != self._first_layout:
            raise InputError(
                f"{name} has the dtype {array.dtype} and shape {array.shape}, but frame 0 has "
                f"{self._first_layout[0]} and {self._first_layout[1]}. Give frames of one kind."
            )
        return self._format.convert_frame(array, name)


class _SequenceReader(_InMemoryReader):
    def __init__(self, frames: Sequence[object] | NDArray[Any], array_format: ArrayFormat) -> None:
        super().__init__(array_format)
        if not len(frames):
            raise InputError(_NO_FRAMES_MESSAGE)
        self._frames = frames
        self.frame_numbers = range(len(frames))

    def read_pixels(self, number: int) -> Pixels:
        return self._convert_frame(number, self._frames[number])


class _SpoolReader(_InMemoryReader):
    """Consumes an iterable at once: a recording needs its length, and random access."""

    def __init__(self, frames: Iterable[object], array_format: ArrayFormat) -> None:
        super().__init__(array_format)
        with ExitStack() as on_failure:
            self._spool = on_failure.enter_context(
                tempfile.SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES)
            )
            frame_count = 0
            for frame in frames:
                pixels = self._convert_frame(frame_count, frame)
                self._spool.write(pixels.data)
                self._shape, self._dtype = pixels.shape, pixels.dtype
                frame_count += 1
            if not frame_count:
                raise InputError(_NO_FRAMES_MESSAGE)
            on_failure.pop_all()
        self.frame_numbers = range(frame_count)

    def read_pixels(self, number: int) -> Pixels:
        pixels = np.empty(self._shape, self._dtype)
        self._spool.seek(number * pixels.nbytes)
        self._spool.readinto(pixels.data)
        return pixels

    def close(self) -> None:
        self._spool.close()
