"""The reader for video files: seeking, decoding and conversion to grayscale."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.reader import (
    MAX_FRAME_PIXELS,
    DamagedFrameError,
    FrameReader,
    check_frame_size,
    convert_to_grayscale,
)
from meltwatch.camera.recordings.video_index import ELEMENTARY_STREAMS, VideoPacket, index_video
from meltwatch.core.errors import InputError

_CONTAINERS = ("avi", "matroska", "mov", "mpeg", "mpegts", "asf", "flv", "nut", "yuv4mpegpipe")
# FFmpeg would also open text files, and playlists that refer to other files and hosts.
_CONTAINER_OPTIONS = {"format_whitelist": ",".join((*_CONTAINERS, *ELEMENTARY_STREAMS))}
# This also applies to the frames that FFmpeg decodes while it probes the file.
_SIZE_LIMIT_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# Without `err_detect`, decoders conceal errors and return a plausible frame.
_DECODER_OPTIONS = {"err_detect": "crccheck+explode", **_SIZE_LIMIT_OPTIONS}


class UnknownContainerError(InputError):
    """FFmpeg cannot open the file as any of the supported containers."""


class VideoReader(FrameReader):
    """Reads the first video stream of a file. An index is a position in `frame_numbers`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open_container() as container:
            pixel_format = container.streams.video[0].cctx.format
            if pixel_format and _has_luma_plane(pixel_format):
                bit_depth = pixel_format.components[0].bits
                self.bit_depth = bit_depth if bit_depth < 16 else None
            self._video_index = index_video(container, path)
        self.frame_numbers = self._video_index.frame_numbers
        self.truncation_reason = self._video_index.truncation_reason
        self.fps = self._video_index.fps
        self._decoder = self._decode_frames(0)
        self._last_decoded_index = -1

    def _open_container(self) -> InputContainer:
        try:
            container = av.open(
                f"file:{self._path}",
                options=_SIZE_LIMIT_OPTIONS,
                container_options=_CONTAINER_OPTIONS,
            )
        except (av.FFmpegError, EOFError) as error:
            raise UnknownContainerError(
                f"{self._path} is truncated, damaged or not a video. Copy it again, "
                "or give a video, a TIFF stack or a directory of images."
            ) from error
        try:
            self._configure_decoder(container)
        except InputError:
            container.close()
            raise
        return container

    def _configure_decoder(self, container: InputContainer) -> None:
        if not container.streams.video or container.streams.video[0].cctx is None:
            raise InputError(f"{self._path} has no decodable video stream. Export it again.")
        decoder = container.streams.video[0].cctx
        check_frame_size(decoder.width, decoder.height, str(self._path))
        if not decoder.width:  # FFmpeg resets a size that exceeds `max_pixels` to 0.
            raise InputError(
                f"{self._path} is damaged, or its frames exceed the limit of "
                f"{MAX_FRAME_PIXELS:,} pixels. Copy it again, or crop it."
            )
        decoder.options = dict(_DECODER_OPTIONS)

    def describe_frame(self, number: int) -> str:
        return f"frame {number} of {self._path}"

    def read_pixels(self, number: int) -> Pixels:
        """Continue from the last decoded frame, unless seeking to a keyframe skips frames."""
        target_index = bisect_left(self.frame_numbers, number)
        keyframe_indices = self._video_index.keyframe_indices
        keyframe_count = bisect_right(keyframe_indices, target_index)
        keyframe_index = keyframe_indices[keyframe_count - 1] if keyframe_count else 0
        if not keyframe_index - 1 <= self._last_decoded_index < target_index:
            self._restart_decoder(keyframe_index)
        frame = self._decode_until(target_index)
        if frame is None and keyframe_index:  # A seek may overshoot in a file with no seek table.
            self._restart_decoder(0)
            frame = self._decode_until(target_index)
        if frame is None:
            raise self._create_damage_error(number)
        return self._convert_frame(frame)

    def iter_frames(self) -> Iterator[tuple[int, Pixels | DamagedFrameError]]:
        next_index = 0
        for index, frame in self._decode_frames(0):
            if next_index <= index < len(self.frame_numbers):
                for number in self.frame_numbers[next_index:index]:
                    yield number, self._create_damage_error(number)
                yield self.frame_numbers[index], self._convert_frame(frame)
                next_index = index + 1
        for number in self.frame_numbers[next_index:]:
            yield number, self._create_damage_error(number)

    def close(self) -> None:
        self._decoder.close()

    def _restart_decoder(self, start_index: int) -> None:
        self._decoder.close()
        self._decoder = self._decode_frames(start_index)
        self._last_decoded_index = start_index - 1

    def _decode_until(self, target_index: int) -> av.VideoFrame | None:
        remaining = ((index, frame) for index, frame in self._decoder if index >= target_index)
        self._last_decoded_index, frame = next(remaining, (len(self.frame_numbers), None))
        return frame if self._last_decoded_index == target_index else None

    def _convert_frame(self, frame: av.VideoFrame) -> Pixels:
        return self._video_index.orientation.transform_pixels(_extract_luma(frame))

    def _create_damage_error(self, number: int) -> DamagedFrameError:
        return DamagedFrameError(f"{self.describe_frame(number)} is damaged")

    def _decode_frames(self, start_index: int) -> Generator[tuple[int, av.VideoFrame]]:
        """Yield each intact frame with its index, from the keyframe at or before `start_index`."""
        timestamps = self._video_index.timestamps
        with self._open_container() as container:
            stream = container.streams.video[0]
            try:
                packets: Iterable[VideoPacket] = container.demux(stream)
                if start_index and timestamps:
                    container.seek(timestamps[start_index], stream=stream)
                    packets = map(self._restore_palette, packets)
                for position, frame in enumerate(_decode_packets(packets)):
                    if frame is not None and timestamps and frame.pts is not None:
                        yield bisect_left(timestamps, frame.pts), frame
                    elif frame is not None and not start_index:
                        yield position, frame
            except av.FFmpegError:
                return  # The callers report the remaining frames as damaged.

    def _restore_palette(self, packet: VideoPacket) -> VideoPacket:
        """Attach the current palette: demuxers send it only when it changes, not after a seek."""
        changes = self._video_index.palette_changes
        if changes and packet.dts is not None:
            change_count = bisect_right(changes, packet.dts, key=lambda change: change.dts)
            packet.set_sidedata(changes[max(change_count - 1, 0)].palette)
        return packet


def _decode_packets(packets: Iterable[VideoPacket]) -> Iterator[av.VideoFrame | None]:
    """Yield the decoded frames, with None from each damaged frame up to the next keyframe."""
    is_skipping = is_corrupt = False
    for packet in packets:
        is_skipping = packet.is_corrupt or (
            is_skipping and packet.size > 0 and not packet.is_keyframe
        )
        try:
            frames = [] if is_skipping else packet.decode()
        except av.FFmpegError:
            frames, is_skipping = [], True
        if is_skipping:
            yield None
        for frame in frames:
            is_corrupt = frame.is_corrupt or (is_corrupt and not frame.key_frame)
            yield None if is_corrupt else frame


def _extract_luma(frame: av.VideoFrame) -> Pixels:
    """Return the luma of `frame` in the full range of its bit depth."""
    format_name, bit_depth = frame.format.name, frame.format.components[0].bits
    if not _has_luma_plane(frame.format):
        format_16_bit = "gray16le" if format_name.startswith("gray") else "rgb48le"
        converted = frame.to_ndarray(format=format_16_bit if bit_depth > 8 else "rgb24")
        return convert_to_grayscale(converted, format_name)
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    padded: Pixels = np.frombuffer(memoryview(frame.planes[0]), dtype)
    pixels = padded.reshape(frame.height, -1)[:, : frame.width]
    return _expand_to_full_range(pixels, bit_depth) if _is_limited_range(frame) else pixels.copy()


def _has_luma_plane(pixel_format: av.VideoFormat) -> bool:
    """Return whether plane 0 is little-endian integer luma, which needs no conversion."""
    name = pixel_format.name
    return name.startswith(("gray", "yuv", "nv1")) and not name.endswith(("be", "f16le", "f32le"))


def _is_limited_range(frame: av.VideoFrame) -> bool:
    if frame.color_range == ColorRange.UNSPECIFIED:
        return not frame.format.name.startswith(("gray", "yuvj"))
    return frame.color_range == ColorRange.MPEG


def _expand_to_full_range(pixels: Pixels, bit_depth: int) -> Pixels:
    """Map the ITU-R BT.601 range, 16 to 235 at 8 bits, to the full range of `bit_depth`."""
    scale, max_value = 1 << (bit_depth - 8), (1 << bit_depth) - 1
    gain = max_value / (219 * scale)
    expanded = cv2.addWeighted(pixels, gain, pixels, 0, -16 * scale * gain)
    return expanded if bit_depth in (8, 16) else np.minimum(expanded, max_value)  # type: ignore[return-value]
