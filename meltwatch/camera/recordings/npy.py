"""The reader for NumPy `.npy` stacks. It reads the header and raw values, and never unpickles."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.array_conversion import ArrayFormat, is_single_frame
from meltwatch.camera.recordings.indexed_reader import IndexedReader, create_header_error
from meltwatch.camera.recordings.reader import create_format_error
from meltwatch.core.errors import InputError

NPY_SUFFIX = ".npy"


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]
    data_offset: int


class NpyReader(IndexedReader):
    """Reads a stack whose first axis is time, or a single frame."""

    def __init__(self, path: Path, array_format: ArrayFormat) -> None:
        super().__init__(path)
        self._format, self._header = array_format, _read_header(path)
        shape, dtype = self._header.shape, self._header.dtype
        if dtype.kind not in "uif" or len(shape) not in (2, 3, 4) or min(shape) < 1:
            raise InputError(
                f"{path} has the dtype {dtype} and shape {shape}. Save one array of integers, or "
                "of floats from 0 to 1, with the shape (frames, height, width)."
            )
        declared_count, *frame_shape = (1, *shape) if is_single_frame(shape) else shape
        data_bytes = path.stat().st_size - self._header.data_offset
        stored_count = data_bytes // (math.prod(frame_shape) * dtype.itemsize)
        if self._header.is_fortran_order and stored_count < declared_count:
            stored_count = 0  # Every frame is spread over the whole file.
        self.frame_numbers = range(self._count_frames(declared_count, stored_count))
        self._stored_shape = (len(self.frame_numbers), *frame_shape)
        self.bit_depth = array_format.get_bit_depth(dtype)

    def _read_index(self, index: int) -> Pixels:
        """Map the file for one frame only, so that the resident memory does not grow."""
        header = self._header
        order: Literal["C", "F"] = "F" if header.is_fortran_order else "C"
        stack = np.memmap(
            self._path, header.dtype, "r", header.data_offset, self._stored_shape, order
        )
        frame = np.asarray(stack[index])
        pixels = self._format.convert_frame(frame, self.describe_frame(index))
        return pixels.copy() if np.may_share_memory(pixels, stack) else pixels


def is_npy_stack(path: Path) -> bool:
    """Return whether `path` is an `.npy` file with several frames, or with an unreadable header."""
    if path.suffix.lower() != NPY_SUFFIX:
        return False
    try:
        shape = _read_header(path).shape
    except InputError, OSError:
        return True
    return len(shape) in (3, 4) and not is_single_frame(shape)


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        if not npy_format.MAGIC_PREFIX.startswith(file.read(len(npy_format.MAGIC_PREFIX))):
            raise create_format_error(path, "not a NumPy array")
        file.seek(0)
        try:
            if npy_format.read_magic(file) == (1, 0):
                return _Header(*npy_format.read_array_header_1_0(file), file.tell())
            return _Header(*npy_format.read_array_header_2_0(file), file.tell())
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise create_header_error(path, str(error)[:80]) from error
