"""The reader for Photron recordings: a `.cihx` or `.cih` header, and frames in a `.mraw` file.

pyMRAW is not used, because it loads a 12-bit packed recording into memory whole.
"""

from pathlib import Path
from typing import Annotated, Literal
from xml.etree import ElementTree

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
)

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.indexed_reader import IndexedReader, create_header_error
from meltwatch.camera.recordings.reader import convert_to_grayscale, create_format_error
from meltwatch.core.errors import InputError, UnsupportedFormatError, format_validation_error

HEADER_SUFFIXES = (".cihx", ".cih")
"""In order of preference."""
DATA_SUFFIX = ".mraw"
PHOTRON_SUFFIXES = (*HEADER_SUFFIXES, DATA_SUFFIX)
MAX_HEADER_BYTES = 16_000_000
_CHANNEL_COUNTS = {"mono": 1, "color": 3}
_XML_PATHS = {
    "File Format": "imageFileInfo/fileFormat",
    "Record Rate(fps)": "recordInfo/recordRate",
    "Total Frame": "frameInfo/totalFrame",
    "Save Step": "frameInfo/skipFrame",
    "Image Width": "imageDataInfo/resolution/width",
    "Image Height": "imageDataInfo/resolution/height",
    "Color Type": "imageDataInfo/colorInfo/type",
    "Color Bit": "imageDataInfo/colorInfo/bit",
    "EffectiveBit Depth": "imageDataInfo/effectiveBit/depth",
    "EffectiveBit Side": "imageDataInfo/effectiveBit/side",
}
"""The element of a `.cihx` file for each key of a `.cih` file."""
_LOWERCASE = BeforeValidator(str.lower)


class _Header(BaseModel):
    file_format: Annotated[str, _LOWERCASE] = Field(alias="File Format")
    fps: float = Field(alias="Record Rate(fps)", gt=0, allow_inf_nan=False)
    frame_count: PositiveInt = Field(alias="Total Frame")
    save_step: int = Field(default=1, alias="Save Step")
    """Only one in this many recorded frames was saved."""
    width: int = Field(alias="Image Width")
    height: int = Field(alias="Image Height")
    color_type: Annotated[str, _LOWERCASE] = Field(default="mono", alias="Color Type")
    bits_per_pixel: int = Field(alias="Color Bit")
    bit_depth: int = Field(alias="EffectiveBit Depth", ge=8, le=16)
    alignment: Annotated[Literal["lower", "higher"], _LOWERCASE] = Field(alias="EffectiveBit Side")


class PhotronReader(IndexedReader):
    """Reads 8-bit, 12-bit packed and 16-bit samples. `path` is either file of the pair."""

    def __init__(self, path: Path) -> None:
        header_path = _find_sibling(path, HEADER_SUFFIXES) if _is_data_file(path) else path
        if header_path is None:
            raise InputError(
                f"{path} has no header. Copy {path.stem}.cihx or {path.stem}.cih beside it."
            )
        self._header = header = _read_header(header_path)
        if header.file_format != "mraw":
            raise UnsupportedFormatError(
                f"{path} only describes frames in the format {header.file_format}. "
                "Give that video, or the directory of those images."
            )
        data_path = _find_sibling(path, (DATA_SUFFIX,))
        if data_path is None:
            raise InputError(f"{path} has no frames. Copy {path.stem}{DATA_SUFFIX} beside it.")
        super().__init__(data_path)
        self._check_frame_size(header.width, header.height)
        channel_count = _CHANNEL_COUNTS.get(header.color_type, 0)
        if header.bits_per_pixel not in (8 * channel_count, 12 * channel_count, 16 * channel_count):
            raise create_format_error(
                path, f"colour type {header.color_type} with {header.bits_per_pixel} bits"
            )
        self._sample_bits = header.bits_per_pixel // channel_count
        self._frame_bytes = header.width * header.height * header.bits_per_pixel // 8
        stored_count = data_path.stat().st_size // self._frame_bytes
        self.frame_numbers = range(self._count_frames(header.frame_count, stored_count))
        self.bit_depth = min(header.bit_depth, self._sample_bits)
        self._shift = self._sample_bits - self.bit_depth if header.alignment == "higher" else 0
        self.camera_fps = header.fps
        self.measured_fps = header.fps / max(header.save_step, 1)

    def _read_index(self, index: int) -> Pixels:
        data = np.fromfile(
            self._path, np.uint8, self._frame_bytes, offset=index * self._frame_bytes
        )
        if self._sample_bits == 12:
            from imagecodecs import packints_decode  # Slow to import.

            samples = packints_decode(data, np.uint16, 12)
        else:
            samples = data.view(f"<u{self._sample_bits // 8}")
        channel_count = _CHANNEL_COUNTS[self._header.color_type]
        image = samples.reshape(self._header.height, self._header.width, channel_count)
        return convert_to_grayscale(image >> self._shift if self._shift else image, str(self._path))


def is_photron_recording(path: Path) -> bool:
    """Return whether `path` represents a recording in a listing. Only one file of a pair does.

    A file whose other half is missing counts, so that opening it reports the missing file.
    """
    if path.suffix.lower() not in PHOTRON_SUFFIXES:
        return False
    preferred_path = _find_sibling(path, PHOTRON_SUFFIXES)
    if preferred_path is None or preferred_path.suffix.lower() != path.suffix.lower():
        return False
    return _is_data_file(path) or _read_fields(path).get("File Format", "mraw").lower() == "mraw"


def find_photron_recording(directory: Path) -> Path | None:
    """Return the recording that has the name of `directory`, as Photron's software saves it."""
    path = _find_sibling(directory / f"{directory.absolute().name}{DATA_SUFFIX}", PHOTRON_SUFFIXES)
    return path if path and is_photron_recording(path) else None


def _is_data_file(path: Path) -> bool:
    return path.suffix.lower() == DATA_SUFFIX


def _find_sibling(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    siblings = (path.with_suffix(case) for suffix in suffixes for case in (suffix, suffix.upper()))
    return next(filter(Path.is_file, siblings), None)


def _read_header(path: Path) -> _Header:
    try:
        return _Header.model_validate(_read_fields(path))
    except ValidationError as error:
        raise create_header_error(path, format_validation_error(error)) from error


def _read_fields(path: Path) -> dict[str, str]:
    """Return the values of a header by their `.cih` keys, which are all ASCII."""
    with path.open("rb") as file:
        text = file.read(min(path.stat().st_size, MAX_HEADER_BYTES)).decode(
            "ascii", errors="ignore"
        )
    if path.suffix.lower() == ".cih":
        pairs = [line.partition(" : ") for line in text.splitlines()]
        return {key.strip(): value.strip() for key, _, value in reversed(pairs)}
    try:  # The XML document is embedded in binary data.
        root = ElementTree.fromstring(text[text.find("<cih>") : text.rfind("</cih>")] + "</cih>")
    except ElementTree.ParseError as error:
        raise create_header_error(path, error) from error
    return {
        key: value.strip() for key, xpath in _XML_PATHS.items() if (value := root.findtext(xpath))
    }
