"""`meltwatch.open_recording`, and the sources that the other functions accept."""

from os import PathLike

from meltwatch.camera.recordings import opening
from meltwatch.camera.recordings.array_conversion import ArrayFormat, ChannelOrder
from meltwatch.camera.recordings.arrays import IN_MEMORY_PATH, Frames
from meltwatch.camera.recordings.recording import Recording
from meltwatch.core.errors import InputError
from meltwatch.models.penetration.card import ModelCard

type Source = str | PathLike[str] | Frames | Recording


def open_recording(
    source: str | PathLike[str] | Frames,
    *,
    fps: float | None = None,
    bit_depth: int | None = None,
    channel_order: ChannelOrder | None = None,
) -> Recording:
    """Open a recording for sequential and random access. Use it as a context manager.

    Args:
        source: A path, an array of shape (frames, height, width), or an iterable of frames.
            Frames may have a channel axis. Floats must be from 0 to 1.
        fps: The camera's frame rate. It overrides any rate but a native recording's.
        bit_depth: The camera's bit depth, for integer arrays. None infers it from the values.
        channel_order: Required for arrays whose colour channels differ.
    """
    return opening.open_recording(source, fps, array_format=ArrayFormat(bit_depth, channel_order))


def open_source(
    source: Source, card: ModelCard, fps: float | None, array_format: ArrayFormat
) -> Recording:
    """Open `source` with the defaults of `card`. Closing the result leaves a `Recording` open."""
    if not isinstance(source, Recording):
        recording = opening.open_recording(source, fps, card.fps, card.bit_depth, array_format)
    elif array_format == ArrayFormat():
        recording = source.create_view(fps, card.fps, card.bit_depth)
    else:
        raise InputError("The recording is open. Pass bit_depth and channel_order when opening it.")
    if recording.path == IN_MEMORY_PATH and recording.fps_from == "default":
        recording.close()
        raise InputError("Neither the frames nor the model state a frame rate. Pass fps.")
    return recording
