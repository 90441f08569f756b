"""Readers for recordings with one image file per frame, including the native format."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import imagesize  # type: ignore[import-untyped]
import numpy as np
from natsort import natsorted, ns

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.metadata import (
    HEADER_FILE,
    TIMESTAMPS_FILE,
    format_image_stem,
    read_header,
    read_timestamps,
)
from meltwatch.camera.recordings.numbering import assign_frame_numbers
from meltwatch.camera.recordings.reader import (
    DamagedFrameError,
    FrameReader,
    check_frame_size,
    convert_to_grayscale,
)
from meltwatch.core.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp", *TIFF_SUFFIXES)
MAX_BYTES_PER_PIXEL = 20
"""The largest encoding, 16-bit ASCII PPM, takes 18."""
MAX_IMAGE_METADATA_BYTES = 32_000_000
_TIFF_BYTE_ORDER_MARKS = (b"II", b"MM")

# Decoding failures are reported as DamagedFrameError; OpenCV's log would duplicate them.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_FATAL)


def list_visible_names(directory: Path) -> list[str]:
    """List the entries of `directory` in natural order, without hidden and system files."""
    with os.scandir(directory) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return natsorted(names, alg=ns.IGNORECASE)


def list_image_names(directory: Path) -> list[str]:
    """List the image files of `directory` in natural order."""
    return [name for name in list_visible_names(directory) if name.lower().endswith(IMAGE_SUFFIXES)]


def read_image(path: Path) -> Pixels:
    """Decode an image file to grayscale. Size limits are checked before pixel data is read."""
    try:
        # cv2.imread cannot open non-Latin paths on Windows, and pads a truncated JPEG.
        with path.open("rb", buffering=0) as file:
            if file.read(2) in _TIFF_BYTE_ORDER_MARKS:
                from meltwatch.camera.recordings.tiff import read_tiff_image  # Slow to import.

                return read_tiff_image(path)
            width, height = imagesize.get(file, exif_rotation=False)
            pixels = None
            if width > 0 and height > 0:
                _check_image_size(path, width, height, file.seek(0, os.SEEK_END))
                file.seek(0)
                pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH)
    except OSError, cv2.error:
        pixels = None
    if pixels is None:
        raise DamagedFrameError(f"{path} is damaged or is not an image")
    return convert_to_grayscale(pixels, str(path))


def _check_image_size(path: Path, width: int, height: int, size_bytes: int) -> None:
    check_frame_size(width, height, str(path))
    max_bytes = MAX_IMAGE_METADATA_BYTES + MAX_BYTES_PER_PIXEL * width * height
    if size_bytes > max_bytes:
        raise InputError(
            f"{path} has {size_bytes:,} bytes, above the limit of {max_bytes:,} for a "
            f"{width}x{height} image. Export it again."
        )


class ImageSequenceReader(FrameReader):
    """Reads the images in `directory`. `file_names` maps each frame number to its file."""

    def __init__(
        self, directory: Path, file_names: Mapping[int, str], notes: Sequence[str] = ()
    ) -> None:
        self._directory = directory
        self._file_names = file_names
        self.frame_numbers = list(file_names)
        self.notes = notes

    def describe_frame(self, number: int) -> str:
        return str(self._directory / self._file_names[number])

    def read_pixels(self, number: int) -> Pixels:
        return read_image(self._directory / self._file_names[number])


class NativeRecordingReader(ImageSequenceReader):
    """Reads the output of `RecordingWriter`. Images may have been edited, converted or renamed."""

    def __init__(self, directory: Path) -> None:
        self.header = read_header(directory)
        self.timestamps_s = read_timestamps(directory)
        self.bit_depth = self.header.bit_depth
        row_count, frame_count = len(self.timestamps_s), self.header.frames
        if frame_count is None:
            self.truncation_reason = "its writer never closed it"
        elif row_count < frame_count:
            self.truncation_reason = f"{TIMESTAMPS_FILE} has {row_count} of {frame_count} frames"
        file_names = self._match_files(directory, list_image_names(directory))
        super().__init__(directory, file_names, self.notes)

    def _match_files(self, directory: Path, names: list[str]) -> dict[int, str]:
        """Map frame numbers to `names`. A missing image keeps its number and reads as damaged."""
        names_by_stem = {name.rpartition(".")[0].lower(): name for name in names}
        stems = {number: format_image_stem(number) for number in self.timestamps_s}
        expected_stems = set(stems.values())
        unlisted = [name for stem, name in names_by_stem.items() if stem not in expected_stems]
        if unlisted and len(unlisted) == len(names) == len(stems):
            renamed, self.notes = assign_frame_numbers(directory, names)
            return dict(zip(stems, renamed.values(), strict=True))
        if unlisted and not self.truncation_reason:
            raise InputError(
                f"{directory / unlisted[0]} is not in {TIMESTAMPS_FILE}. Remove the image, "
                f"or remove {HEADER_FILE} to read the directory as plain images."
            )
        if stems and stems[max(stems)] not in names_by_stem:
            self.truncation_reason = "its last images are missing"
        return {number: names_by_stem.get(stem, f"{stem}.png") for number, stem in stems.items()}
