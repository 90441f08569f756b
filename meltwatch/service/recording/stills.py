"""Reads a single frame of a recording as a JPEG, without indexing the whole recording."""

from bisect import bisect_left
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.images import ImageSequenceReader
from meltwatch.camera.recordings.metadata import (
    TIMESTAMPS_FILE,
    format_image_stem,
    read_header,
    read_timestamps,
)
from meltwatch.core.errors import InputError, NotFoundError
from meltwatch.service.storage.data_directory import get_recording_directory
from meltwatch.service.storage.database import Database
from meltwatch.service.storage.weld_search import read_weld

MAX_JPEG_SIDE_PX = 1280
JPEG_QUALITY = 90
PROBE_RADIUS = 64
"""Frames this near a missing one are probed by file name, before the frame index is read."""


class FrameLocation(NamedTuple):
    """Where a frame of a weld is stored."""

    directory: Path
    frame_number: int
    """Counted from the recording's first frame."""
    first_frame: int
    """The recording's first frame, counted from the weld's: negative with a pre-roll."""
    model_identity: str | None
    """The model that evaluated the weld."""


class StoredFrame(NamedTuple):
    frame_number: int
    pixels: Pixels
    bit_depth: int


class FrameImage(NamedTuple):
    frame: int
    """The frame that `jpeg` shows, counted from the weld's first."""
    jpeg: bytes


def locate_frame(database: Database, weld_id: int, frame: int) -> FrameLocation:
    """Locate `frame`, counted from the weld's first, or raise NotFoundError. It blocks."""
    with database.read_snapshot() as connection:
        weld = read_weld(connection, weld_id)
    recording = weld.recording
    if recording and recording.state == "deleted":
        raise NotFoundError(f"The recording of weld {weld_id} was deleted to free disk space.")
    if not recording or recording.state == "failed" or not recording.frames:
        raise NotFoundError(f"Weld {weld_id} has no recording.")
    if not min(recording.first_frame, 0) <= frame <= max(recording.last_frame, weld.frames - 1):
        raise NotFoundError(f"Weld {weld_id} has no frame {frame}.")
    directory = get_recording_directory(database.directory, weld_id)
    first_frame = recording.first_frame
    return FrameLocation(directory, frame - first_frame, first_frame, weld.model)


def read_frame_image(database: Database, weld_id: int, frame: int) -> FrameImage:
    """Return the stored frame nearest to `frame`, or raise NotFoundError. It blocks."""
    location = locate_frame(database, weld_id, frame)
    try:
        stored = read_nearest_frame(location.directory, location.frame_number)
    except (InputError, OSError) as error:
        raise NotFoundError(f"Frame {frame} of weld {weld_id} cannot be read.") from error
    jpeg = encode_jpeg(convert_to_8_bit(stored.pixels, stored.bit_depth))
    return FrameImage(location.first_frame + stored.frame_number, jpeg)


def read_nearest_frame(directory: Path, frame_number: int) -> StoredFrame:
    """Return frame `frame_number` of a recording or, if that was skipped, its nearest neighbour."""
    number = _find_nearest_frame_number(directory, frame_number)
    pixels = ImageSequenceReader(directory, {number: _get_file_name(number)}).read_pixels(number)
    return StoredFrame(number, pixels, read_header(directory).bit_depth)


def convert_to_8_bit(pixels: Pixels, bit_depth: int) -> NDArray[np.uint8]:
    return (pixels >> (bit_depth - 8)).astype(np.uint8)


def encode_jpeg(image: NDArray[Any]) -> bytes:
    """Encode an 8-bit grey or BGR image, scaled down to at most MAX_JPEG_SIDE_PX."""
    if (scale := MAX_JPEG_SIDE_PX / max(image.shape[:2])) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def _get_file_name(frame_number: int) -> str:
    return f"{format_image_stem(frame_number)}.png"


def _find_nearest_frame_number(directory: Path, frame_number: int) -> int:
    for offset in sorted(range(-PROBE_RADIUS, PROBE_RADIUS + 1), key=abs):
        if (directory / _get_file_name(frame_number + offset)).exists():
            return frame_number + offset
    numbers = _read_frame_numbers(directory, (directory / TIMESTAMPS_FILE).stat().st_size)
    index = bisect_left(numbers, frame_number)
    neighbours = numbers[max(0, index - 1) : index + 1]
    return min(neighbours, key=lambda number: abs(number - frame_number))


@lru_cache(maxsize=1)
def _read_frame_numbers(directory: Path, index_size_bytes: int) -> list[int]:
    """`index_size_bytes` is a cache key: the index grows while the weld is being recorded."""
    return list(read_timestamps(directory))
