"""Detects the format of a recording from its path, and opens it."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from meltwatch.camera.recordings.array_conversion import ArrayFormat
from meltwatch.camera.recordings.arrays import IN_MEMORY_PATH, Frames, open_frames
from meltwatch.camera.recordings.images import (
    IMAGE_SUFFIXES,
    TIFF_SUFFIXES,
    ImageSequenceReader,
    NativeRecordingReader,
    list_image_names,
    list_visible_names,
)
from meltwatch.camera.recordings.metadata import HEADER_FILE
from meltwatch.camera.recordings.npy import NPY_SUFFIX, NpyReader, is_npy_stack
from meltwatch.camera.recordings.numbering import assign_frame_numbers
from meltwatch.camera.recordings.photron import (
    PHOTRON_SUFFIXES,
    PhotronReader,
    find_photron_recording,
    is_photron_recording,
)
from meltwatch.camera.recordings.reader import FrameReader, create_format_error
from meltwatch.camera.recordings.recording import Recording
from meltwatch.core.errors import InputError

VIDEO_SUFFIXES = (
    *(".avi", ".mkv", ".mov", ".mp4", ".m4v", ".webm", ".wmv", ".mpg", ".mpeg", ".ts", ".mts"),
    *(".flv", ".nut", ".y4m", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
)
CINE_SUFFIXES = (".cine", ".cin")
NORPIX_SUFFIX = ".seq"
_SINGLE_FILE_SUFFIXES = (*VIDEO_SUFFIXES, *CINE_SUFFIXES, NORPIX_SUFFIX)
RECORDING_SUFFIXES = (*_SINGLE_FILE_SUFFIXES, *PHOTRON_SUFFIXES, *TIFF_SUFFIXES, NPY_SUFFIX)


def open_recording(
    source: str | PathLike[str] | Frames,
    fps: float | None = None,
    fallback_fps: float | None = None,
    expected_bit_depth: int | None = None,
    array_format: ArrayFormat | None = None,
) -> Recording:
    """Open a recording file, an image, a directory of images, or frames in memory.

    A native recording has timestamps. For other formats the frame rate is the first that exists of
    `fps`, a high-speed camera file's, `fallback_fps` (the model card's), a video's and
    `DEFAULT_FPS`. `expected_bit_depth` is the bit depth of the same camera's other recordings.
    `array_format` describes frames in memory or in an `.npy` file.
    """
    if isinstance(source, str | PathLike):
        path = Path(source)
        reader = _open_path(path, array_format or ArrayFormat())
    else:
        path, reader = IN_MEMORY_PATH, open_frames(source, array_format or ArrayFormat())
    with ExitStack() as on_failure:
        on_failure.callback(reader.close)
        recording = Recording(path, reader, fps, fallback_fps, expected_bit_depth)
        on_failure.pop_all()
    return recording


def is_recording(path: Path) -> bool:
    """Return whether `path` is a file with several frames, or a directory of one recording."""
    if not path.is_dir():
        return (
            path.suffix.lower() in _SINGLE_FILE_SUFFIXES
            or _is_tiff_stack(path)
            or is_npy_stack(path)
            or is_photron_recording(path)
        )
    if (path / HEADER_FILE).is_file() or find_photron_recording(path):
        return True
    names = list_image_names(path)
    return bool(names) and not _is_tiff_stack(path / names[0])


def _open_path(path: Path, array_format: ArrayFormat) -> FrameReader:
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"There is no recording at {path}. Give a video or a directory of images.")
    if path.is_file() and path.suffix.lower() == NPY_SUFFIX:
        return NpyReader(path, array_format)
    if array_format != ArrayFormat():
        raise InputError(
            f"bit_depth and channel_order apply only to arrays and .npy files, not to {path}."
        )
    return _open_directory(path) if path.is_dir() else _open_file(path)


# PyAV, PIMS and tifffile are slow to import, and most runs need none, so they are imported on use.


def _is_tiff_stack(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    from meltwatch.camera.recordings.tiff import has_multiple_frames

    return has_multiple_frames(path)


def _open_file(path: Path) -> FrameReader:
    if path.suffix.lower() in TIFF_SUFFIXES:
        from meltwatch.camera.recordings.tiff import TiffStackReader

        return TiffStackReader(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageSequenceReader(path.parent, {0: path.name})
    if path.suffix.lower() in PHOTRON_SUFFIXES:
        return PhotronReader(path)
    if path.suffix.lower() in CINE_SUFFIXES:
        from meltwatch.camera.recordings.cine import CineReader

        return CineReader(path)
    if path.suffix.lower() == NORPIX_SUFFIX:
        from meltwatch.camera.recordings.norpix import NorpixReader

        return NorpixReader(path)
    return _open_video(path)


def _open_video(path: Path) -> FrameReader:
    """Probe a file of any extension. Only a video's extension makes a failure mean damage."""
    from meltwatch.camera.recordings.video import UnknownContainerError, VideoReader

    try:
        return VideoReader(path)
    except UnknownContainerError as error:
        if path.suffix.lower() in VIDEO_SUFFIXES:
            raise
        raise create_format_error(path) from error


def _open_directory(directory: Path) -> FrameReader:
    if (directory / HEADER_FILE).is_file():
        return NativeRecordingReader(directory)
    if photron_path := find_photron_recording(directory):
        return PhotronReader(photron_path)
    names = list_image_names(directory)
    if names and not _is_tiff_stack(directory / names[0]):
        return ImageSequenceReader(directory, *assign_frame_numbers(directory, names))
    children = (directory / name for name in list_visible_names(directory))
    if example := next(filter(is_recording, children), None):
        raise InputError(f"{directory} contains recordings. Give one of them, such as {example}.")
    raise InputError(f"{directory} contains no images ({', '.join(IMAGE_SUFFIXES)}).")
