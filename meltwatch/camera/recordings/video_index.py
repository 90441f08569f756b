"""One pass over a video's packets: frame numbers, keyframes, palettes, orientation, truncation."""

import math
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.packet import PacketSideData

from meltwatch.camera.recordings.reader import Orientation
from meltwatch.camera.recordings.timestamps import number_frames
from meltwatch.camera.recordings.truncation import detect_truncation
from meltwatch.core.errors import InputError

type VideoPacket = av.Packet[av.VideoStream]

ELEMENTARY_STREAMS = ("h264", "hevc", "m4v", "mjpeg", "jpeg_pipe")
"""Formats that store no frame rate. FFmpeg reports a default for them."""


class PaletteChange(NamedTuple):
    """A palette that applies from the packet with timestamp `dts`."""

    dts: int
    palette: PacketSideData


@dataclass(frozen=True)
class VideoIndex:
    """The properties of a video's first stream."""

    frame_numbers: list[int]
    timestamps: list[int] | None
    """The presentation timestamp of each frame, or None if they do not identify frames."""
    keyframe_indices: list[int]
    """The indices into `frame_numbers` at which decoding can start."""
    palette_changes: list[PaletteChange]
    orientation: Orientation
    fps: float | None
    truncation_reason: str | None


class _PacketInfo(NamedTuple):
    pts: int | None
    dts: int
    is_keyframe: bool
    is_displayed: bool


@dataclass
class _PacketScan:
    packets: list[_PacketInfo] = field(default_factory=list)
    palette_changes: list[PaletteChange] = field(default_factory=list)
    first_frame: av.VideoFrame | None = None
    """Decoded because PyAV exposes the display matrix only on frames."""
    end_offset: int = 0
    """The file offset after the last packet."""
    is_last_packet_corrupt: bool = False


def index_video(container: InputContainer, path: Path) -> VideoIndex:
    """Demultiplex the first video stream of `container`, which was opened from `path`."""
    stream, is_avi = container.streams.video[0], container.format.name == "avi"
    scan = _scan_packets(container)
    displayed = [packet for packet in scan.packets if packet.is_displayed]
    timestamps = sorted({packet.pts for packet in displayed if packet.pts is not None})
    # AVI timestamps are in decoding order, which differs from display order with B-frames.
    has_timestamps = len(timestamps) == len(displayed) > 1 and not (
        is_avi and stream.cctx.has_b_frames
    )
    stream_length, fps = len(scan.packets), float(stream.average_rate or stream.guessed_rate or 0)
    if is_avi and stream_length > 1:  # The AVI header counts ticks, and a frame may last several.
        ticks_per_frame = max(1, int(np.median(np.diff([packet.dts for packet in scan.packets]))))
        stream_length, fps = scan.packets[-1].dts + ticks_per_frame, fps / ticks_per_frame
    if scan.is_last_packet_corrupt or stream_length < stream.frames:
        truncation_reason: str | None = f"its data ends after {len(displayed)} frames"
    else:
        truncation_reason = detect_truncation(container, path, scan.end_offset)
    keyframes = {packet.pts for packet in displayed if packet.is_keyframe and has_timestamps}
    return VideoIndex(
        frame_numbers=number_frames(timestamps) if has_timestamps else list(range(len(displayed))),
        timestamps=timestamps if has_timestamps else None,
        keyframe_indices=[index for index, pts in enumerate(timestamps) if pts in keyframes],
        palette_changes=scan.palette_changes,
        orientation=_read_orientation(scan.first_frame, path),
        fps=fps if fps and container.format.name not in ELEMENTARY_STREAMS else None,
        truncation_reason=truncation_reason,
    )


def _scan_packets(container: InputContainer) -> _PacketScan:
    scan = _PacketScan()
    try:
        for packet in container.demux(container.streams.video[0]):
            if packet.size:
                dts = packet.dts or 0
                scan.packets.append(
                    _PacketInfo(packet.pts, dts, packet.is_keyframe, not packet.is_discard)
                )
                scan.is_last_packet_corrupt = packet.is_corrupt
                scan.end_offset = (packet.pos or 0) + packet.size
                if packet.has_sidedata("palette"):
                    scan.palette_changes.append(PaletteChange(dts, packet.get_sidedata("palette")))
            if scan.first_frame is None:
                with suppress(av.FFmpegError):
                    scan.first_frame = next(iter(packet.decode()), None)
    except av.FFmpegError:
        scan.is_last_packet_corrupt = True
    return scan


def _read_orientation(frame: av.VideoFrame | None, path: Path) -> Orientation:
    """Parse the display matrix, which maps (x, y) to (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX") if frame else None
    if matrix is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    if b == c == 0:
        return Orientation(flip_x=a < 0, flip_y=d < 0)
    if a == d == 0:
        return Orientation(transpose=True, flip_x=c < 0, flip_y=b < 0)
    raise InputError(
        f"{path} has a display rotation of {math.degrees(math.atan2(-b, a)):.0f} degrees, which is "
        "not a multiple of 90. Export it again with the rotation applied or removed."
    )
