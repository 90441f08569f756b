"""The reader for uncompressed NorPix StreamPix `.seq` files."""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
import pims

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.indexed_reader import IndexedReader, create_header_error
from meltwatch.camera.recordings.reader import convert_to_grayscale, create_format_error
from meltwatch.camera.recordings.timestamps import measure_timing

_SIGNATURE = struct.pack("<I", 0xFEED)
_PIXEL_FORMATS = {(100, 8): ("u1", 1), (100, 16): ("<u2", 1), (200, 24): ("u1", 3)}
"""The dtype and channel count, by image format (100 is monochrome, 200 is BGR) and pixel bits."""


class _SequenceFile(pims.NorpixSeq):  # type: ignore[misc]
    def _read_header(self, fields: Any, offset: int = 0) -> Any:
        """Validate the bit depth: PIMS computes 2 to that power, which can take minutes."""
        header = super()._read_header(fields, offset)
        if header["bit_depth_real"] > 64:
            raise ValueError(f"bit depth {header['bit_depth_real']}")
        return header


class NorpixReader(IndexedReader):
    """Reads monochrome and BGR frames, with or without row padding."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = _open_sequence(path)
        self._run_or_close(self._read_pixel_format, self._index_frames)

    def _read_pixel_format(self) -> None:
        header = self._file.header_dict
        image_format, bit_count = header["image_format"], header["bit_depth"]
        if (image_format, bit_count) not in _PIXEL_FORMATS:
            raise create_format_error(
                self._path, f"a sequence with image format {image_format} and {bit_count} bits"
            )
        self._dtype, self._channel_count = _PIXEL_FORMATS[image_format, bit_count]
        self._check_frame_size(self._file.width, self._file.height)
        self._row_bytes = self._file.width * bit_count // 8
        image_bytes = header["image_size_bytes"]
        row_padding_bytes = image_bytes // self._file.height - self._row_bytes
        if not 0 <= row_padding_bytes < 4096 or image_bytes >= header["true_image_size"]:
            raise create_header_error(self._path, f"{image_bytes:,} bytes per frame")
        self.bit_depth = min(header["bit_depth_real"], 16)

    def _index_frames(self) -> None:
        # len() raises for the negative count that PIMS computes for a truncated header.
        stored_count = max(self._file.__len__(), 0)
        declared_count = self._file.header_dict["allocated_frames"]
        if not declared_count:
            self.truncation_reason = "its writer never closed it"
        frame_count = self._count_frames(declared_count or stored_count, stored_count)
        self.camera_fps = self._file.frame_rate if 0 < self._file.frame_rate < math.inf else None
        try:
            timestamps_s = [self._file.get_time_float(index) for index in range(frame_count)]
        except struct.error as error:
            raise create_header_error(self._path, error) from error
        self.frame_numbers, self.measured_fps = measure_timing(timestamps_s)

    def _read_index(self, index: int) -> Pixels:
        rows = np.asarray(self._file.get_frame(index)).reshape(self._file.height, -1)
        samples = rows[:, : self._row_bytes].view(self._dtype)
        bgr_samples = samples.reshape(self._file.height, -1, self._channel_count)
        return convert_to_grayscale(bgr_samples, str(self._path), is_bgr=True)

    def close(self) -> None:
        self._file.close()


def _open_sequence(path: Path) -> _SequenceFile:
    with path.open("rb") as file:
        if not _SIGNATURE.startswith(file.read(len(_SIGNATURE))):
            raise create_format_error(path, "not a NorPix sequence")
    try:
        return _SequenceFile(path, as_raw=True)
    except OSError as error:  # With this signature, PIMS raises it only for compressed frames.
        raise create_format_error(path, "a compressed sequence") from error
    except (struct.error, ValueError, ZeroDivisionError) as error:
        raise create_header_error(path, error) from error
