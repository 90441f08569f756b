"""The reader for Phantom `.cine` files.

It uses PIMS, because FFmpeg's demuxer hides the bit depth and the timestamps, and rejects 12-bit
packed files.
"""

import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pims

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.indexed_reader import IndexedReader, create_header_error
from meltwatch.camera.recordings.reader import (
    Orientation,
    convert_to_grayscale,
    create_format_error,
)
from meltwatch.camera.recordings.timestamps import measure_timing

MAX_ANNOTATION_BYTES = 1 << 16
_MIN_BLOCK_BYTES = 8
"""The size of an empty tagged block, and of an empty frame annotation."""
_FILE_HEADER = struct.Struct("<2s18xI")
"""The signature and the image count."""
_JPEG_COMPRESSION, _BAYER_COMPRESSION = 1, 2
_PACKED_BIT_COUNTS = {256: 10, 1024: 12}
"""By the value of biCompression."""
_BAYER_CONVERSIONS = {3: cv2.COLOR_BayerGBRG2GRAY, 4: cv2.COLOR_BayerRGGB2GRAY}
"""By the low byte of the CFA field."""


def _create_linearization_table() -> Pixels:
    """Map packed 10-bit codes to the sensor's 12 bits, with the inverse ITU-R BT.709 curve.

    Black is code 64 and level 64, and white is code 1014 and level 4064.
    """
    signal = (np.arange(1024) - 64) / 950
    linear = np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))
    return np.where(signal > 1, 4095, np.rint(64 + 4000 * linear).clip(0)).astype(np.uint16)


_LINEARIZATION_TABLE = _create_linearization_table()


class _CineFile(pims.Cine):  # type: ignore[misc]
    """Extends PIMS to Bayer data, and to files whose tagged blocks are absent or damaged."""

    compression = 0  # PIMS then returns a Bayer mosaic as a gray image.

    @property
    def cfa(self) -> int:
        """PIMS reads three channels if this is not 0."""
        return int(self.bitmapinfo_dict["bi_bit_count"] in (24, 48))

    def clean_setup_dict(self) -> Any:
        return self.setup_fields_dict

    def _read_tagged_blocks(self) -> dict[str, Any]:
        return {"image_time_only": [], "exposure_only": []} | (super()._read_tagged_blocks() or {})

    def _read_tag_block(self, off_set: int, accum_dict: dict[str, Any]) -> tuple[int, bool]:
        """End the list at an invalid size: with a size of 0, PIMS would loop forever."""
        start = self.off_setup + self.setup_length + off_set
        size = self._unpack("I", start)
        if not _MIN_BLOCK_BYTES <= size <= self.off_image_offsets - start:
            return size, False
        super()._read_tag_block(off_set, accum_dict)
        return size, True

    def read_samples(self, index: int, expected_bytes: int) -> Any:
        """Validate the frame's size fields, which determine allocations, and read it."""
        start = self.image_locations[index]
        annotation_bytes = self._unpack("I", start)
        if not _MIN_BLOCK_BYTES <= annotation_bytes <= MAX_ANNOTATION_BYTES:
            raise ValueError(f"the annotation has {annotation_bytes} bytes")
        if self._unpack("I", start + annotation_bytes - 4) != expected_bytes:
            raise ValueError(f"the image does not have {expected_bytes} bytes")
        return self._get_frame(index)


class CineReader(IndexedReader):
    """Reads gray, colour and Bayer frames, packed or not, in display orientation."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = _open_cine(path)
        self._run_or_close(self._read_pixel_format, self._index_frames)

    def _read_pixel_format(self) -> None:
        bitmap, setup = self._file.bitmapinfo_dict, self._file.setup_fields_dict
        compression, packing = self._file.header_dict["compression"], bitmap["bi_compression"]
        if compression == _JPEG_COMPRESSION or packing not in (0, *_PACKED_BIT_COUNTS):
            raise create_format_error(self._path, "a compressed cine file")
        self._bayer_conversion = None
        if compression == _BAYER_COMPRESSION and (pattern := setup["cfa"] & 0xFF):
            if pattern not in _BAYER_CONVERSIONS:
                raise create_format_error(self._path, f"a cine file with colour filter {pattern}")
            self._bayer_conversion = _BAYER_CONVERSIONS[pattern]
        if bitmap["bi_bit_count"] not in (8, 16, 24, 48):
            raise create_header_error(self._path, f"{bitmap['bi_bit_count']} bits per pixel")
        self._check_frame_size(bitmap["bi_width"], bitmap["bi_height"])
        self._bits_per_pixel = _PACKED_BIT_COUNTS.get(packing, bitmap["bi_bit_count"])
        self._frame_bytes = bitmap["bi_width"] * bitmap["bi_height"] * self._bits_per_pixel // 8
        self.bit_depth = 12 if packing else min(setup["real_bpp"], 16)
        self._flip = Orientation(flip_x=bool(setup["b_flip_h"]), flip_y=bool(setup["b_flip_v"]))
        self._quarter_turns = setup["rotate"] // 90

    def _index_frames(self) -> None:
        max_offset = self._path.stat().st_size - _MIN_BLOCK_BYTES - self._frame_bytes
        offsets = getattr(self._file, "image_locations", ())  # Absent if the file ends before them.
        stored_count = max(
            (index + 1 for index, offset in enumerate(offsets) if offset <= max_offset), default=0
        )
        frame_count = self._count_frames(len(self._file), stored_count)
        self.camera_fps = float(self._file.frame_rate) or None
        self.frame_numbers = range(frame_count)
        if len(self._file.frame_time_stamps) >= frame_count:
            self.frame_numbers, self.measured_fps = measure_timing(
                [self._file.get_time_to_trigger(index) for index in range(frame_count)]
            )

    def _read_index(self, index: int) -> Pixels:
        try:
            samples = self._file.read_samples(index, self._frame_bytes)
        except (struct.error, OSError) as error:
            raise ValueError("the frame's offset is outside the file") from error
        if self._bits_per_pixel == 10:
            samples = _LINEARIZATION_TABLE[samples]
        if self._bayer_conversion is not None:
            samples = cv2.cvtColor(samples, self._bayer_conversion)
        pixels = self._flip.transform_pixels(convert_to_grayscale(samples, str(self._path)))
        return np.ascontiguousarray(np.rot90(pixels, self._quarter_turns))

    def close(self) -> None:
        self._file.close()


def _open_cine(path: Path) -> _CineFile:
    with path.open("rb") as file:
        header = file.read(_FILE_HEADER.size)
    if len(header) < _FILE_HEADER.size:
        raise create_header_error(path, f"{len(header)} bytes")
    signature, image_count = _FILE_HEADER.unpack(header)
    if signature != b"CI":
        raise create_format_error(path, "not a Phantom cine file")
    if 8 * image_count > path.stat().st_size:  # PIMS would allocate 8 bytes for each offset.
        raise create_header_error(path, f"{image_count:,} frames")
    try:
        return _CineFile(path)
    except (struct.error, ValueError) as error:
        raise create_header_error(path, error) from error
