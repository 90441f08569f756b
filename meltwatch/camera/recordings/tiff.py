"""Readers for single-frame TIFF files and for TIFF stacks with one page per frame."""

import logging
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.reader import (
    DamagedFrameError,
    FrameReader,
    Orientation,
    check_frame_size,
    convert_to_grayscale,
)
from meltwatch.core.errors import InputError

MAX_SAMPLES_PER_PIXEL = 8
# tifffile raises these for a damaged file; its codecs raise RuntimeError.
_DECODE_ERRORS = (ValueError, RuntimeError, LookupError, TypeError, ArithmeticError, struct.error)
_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_x=True, flip_y=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}
"""By the value of the Orientation tag. The default, 1, is the identity."""

# Decoding failures are reported as DamagedFrameError; tifffile's log would duplicate them.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def has_multiple_frames(path: Path) -> bool:
    """Return whether the TIFF file at `path` is a stack. A thumbnail page is not a frame."""
    try:
        with tifffile.TiffFile(path) as file:
            return _count_contiguous_frames(file) > 1 or (
                file.pages.is_multipage and not file.pages[1].aspage().is_reduced
            )
    except _DECODE_ERRORS:
        return False


def read_tiff_image(path: Path) -> Pixels:
    """Decode the first page of the TIFF file at `path`."""
    try:
        with tifffile.TiffFile(path) as file:
            return _decode_page(file.pages.first, str(path))
    except (*_DECODE_ERRORS, OSError) as error:
        raise DamagedFrameError(f"{path} is damaged or is not an image") from error


def _decode_page(page: tifffile.TiffPage, source_name: str) -> Pixels:
    _check_page_size(page, source_name)
    return _convert_page(page, page.asarray(maxworkers=1), source_name)


def _check_page_size(page: tifffile.TiffPage, source_name: str) -> None:
    """Limit each tag that determines how much memory the decoder allocates."""
    check_frame_size(page.imagewidth, page.imagelength, source_name)
    check_frame_size(page.tilewidth, page.tilelength, f"A tile of {source_name}")
    sample_count = page.samplesperpixel * max(page.imagedepth, page.tiledepth)
    if sample_count > MAX_SAMPLES_PER_PIXEL:
        raise InputError(
            f"{source_name} has {sample_count} samples per pixel, above the limit of "
            f"{MAX_SAMPLES_PER_PIXEL}. Save one frame per page."
        )


def _convert_page(page: tifffile.TiffPage, samples: NDArray[Any], source_name: str) -> Pixels:
    """Convert the decoded `samples` of `page` to grayscale, in display orientation."""
    if samples.ndim < 2 or not samples.size:
        raise DamagedFrameError(f"{source_name} is empty")
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    # ImageJ saves its display lookup table as a palette or, if inverting, as MINISWHITE.
    photometric = None if page.parent.is_imagej else page.photometric
    if photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        samples = palette.astype(np.uint8)[samples]
    pixels = convert_to_grayscale(samples, source_name)
    if photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        pixels = pixels ^ pixels.dtype.type((1 << page.bitspersample) - 1)
    orientation = _ORIENTATIONS.get(page.tags.valueof("Orientation", 1), Orientation())
    return orientation.transform_pixels(pixels)


def _get_imagej_frame_count(file: tifffile.TiffFile) -> int:
    return int((file.imagej_metadata or {}).get("images", 0))


def _count_contiguous_frames(file: tifffile.TiffFile) -> int:
    """Count the frames of a single-page stack, which ImageJ writes for more than 4 GB of data."""
    if not file.pages or file.pages.is_multipage or not file.pages.first.is_final:
        return 0
    first_page = file.pages.first
    stored_count = (file.filehandle.size - first_page.dataoffsets[0]) // max(first_page.nbytes, 1)
    return min(_get_imagej_frame_count(file), stored_count)


class TiffStackReader(FrameReader):
    """Reads the pages of a TIFF file as frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = tifffile.TiffFile(path)
        except _DECODE_ERRORS as error:
            raise InputError(f"{path} is damaged or is not a TIFF file. Copy it again.") from error
        contiguous_count = _count_contiguous_frames(self._file)
        self._is_contiguous = contiguous_count > 1
        frame_count = max(contiguous_count, len(self._file.pages))
        self.frame_numbers = range(frame_count)
        declared_count = _get_imagej_frame_count(self._file)
        if frame_count and (frame_count < declared_count or not self._is_page_list_terminated()):
            self.truncation_reason = f"the pages after the first {frame_count} are missing"

    def _is_page_list_terminated(self) -> bool:
        """Return whether the last page's offset to the next page is 0."""
        offset_size = self._file.tiff.offsetsize
        self._file.filehandle.seek(self._file.pages.next_page_offset or 0)
        return self._file.filehandle.read(offset_size) == bytes(offset_size)

    def describe_frame(self, number: int) -> str:
        return f"frame {number} of {self._path}"

    def read_pixels(self, number: int) -> Pixels:
        try:
            if self._is_contiguous:
                return self._read_contiguous_frame(number)
            return _decode_page(self._file.pages[number].aspage(), self.describe_frame(number))
        except _DECODE_ERRORS as error:
            raise DamagedFrameError(f"{self.describe_frame(number)} is damaged") from error

    def _read_contiguous_frame(self, number: int) -> Pixels:
        page, source_name = self._file.pages.first, self.describe_frame(number)
        _check_page_size(page, source_name)
        self._file.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
        dtype = np.dtype(page.dtype).newbyteorder(self._file.byteorder)
        samples = self._file.filehandle.read_array(dtype, page.size).reshape(page.shape)
        return _convert_page(page, samples, source_name)

    def close(self) -> None:
        self._file.close()
