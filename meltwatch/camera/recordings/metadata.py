"""The metadata files of the native recording format: `recording.json` and `frames.csv`."""

import math
import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, ValidationError

from meltwatch.core.errors import InputError, format_validation_error

HEADER_FILE = "recording.json"
TIMESTAMPS_FILE = "frames.csv"
TIMESTAMPS_COLUMNS = "frame,time_s"
MAX_METADATA_BYTES = 2_000_000
"""The size limit of HEADER_FILE, and of TIMESTAMPS_FILE before its allowance per image."""
MAX_ROW_BYTES = 64
"""The allowance in TIMESTAMPS_FILE per image. `RecordingWriter` uses about 20."""
MAX_FRAME_NUMBER = 2**48
_REMEDY = f"Restore it, or remove {HEADER_FILE} to read the directory as plain images."


class FormatVersion(BaseModel):
    """The fields of `recording.json` that are common to all format versions."""

    format: Literal["meltwatch-recording"] = "meltwatch-recording"
    version: int = 1


class RecordingHeader(FormatVersion):
    """The schema of `recording.json`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    fps: PositiveFloat
    bit_depth: int = Field(ge=8, le=16)
    simulated: bool
    settings: dict[str, float | str] = {}
    power_w: float | None = None
    speed_mm_s: float | None = None
    thinned: bool = False
    """The recorder dropped frames to limit its write rate or disk usage."""
    weld: dict[str, JsonValue] | None = None
    """The weld's frame range and program, so that a replay evaluates it as the station did."""
    frames: int | None = None
    """The number of images written. None until the recording is closed."""


def format_image_stem(number: int) -> str:
    """Return the file name of frame `number`, without the extension."""
    return f"frame-{number:06d}"


def read_header(directory: Path) -> RecordingHeader:
    """Read and validate `recording.json` in `directory`."""
    path = directory / HEADER_FILE
    text = _read_limited_text(path, MAX_METADATA_BYTES)
    try:
        if (version := FormatVersion.model_validate_json(text).version) > FormatVersion().version:
            raise InputError(f"{path} has format version {version}. Update Meltwatch to read it.")
        return RecordingHeader.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"{path} is damaged ({format_validation_error(error)}). {_REMEDY}"
        ) from error


def read_timestamps(directory: Path) -> dict[int, float]:
    """Read `frames.csv` as {frame number: time in seconds}, ignoring an unterminated last row."""
    path = directory / TIMESTAMPS_FILE
    if not path.is_file():
        raise InputError(f"{path} is missing. {_REMEDY}")
    max_bytes = MAX_METADATA_BYTES
    if path.stat().st_size > max_bytes // 2:  # The margin covers a file that is still growing.
        with os.scandir(directory) as entries:
            max_bytes += MAX_ROW_BYTES * sum(1 for _ in entries)
    timestamps_s: dict[int, float] = {}
    previous_number, previous_time_s = -1, -math.inf
    lines = _read_limited_text(path, max_bytes).split("\n")[1:-1]
    for row_number, line in enumerate(lines, start=2):
        try:
            number_text, time_text = line.split(",")
            number, time_s = int(number_text), float(time_text)
        except ValueError:
            number, time_s = -1, math.nan
        if not (
            previous_number < number <= MAX_FRAME_NUMBER and previous_time_s <= time_s < math.inf
        ):
            raise InputError(
                f"{path}, row {row_number}: expected {TIMESTAMPS_COLUMNS} with an increasing frame "
                f"number and a non-decreasing time, got {line[:40]!r}. {_REMEDY}"
            )
        timestamps_s[number] = time_s
        previous_number, previous_time_s = number, time_s
    return timestamps_s


def _read_limited_text(path: Path, max_bytes: int) -> str:
    if (size_bytes := path.stat().st_size) > max_bytes:
        raise InputError(
            f"{path} has {size_bytes:,} bytes, above the limit of {max_bytes:,}. {_REMEDY}"
        )
    return path.read_text("utf-8-sig", errors="replace")
