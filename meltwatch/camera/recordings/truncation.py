"""Detects truncated video containers, which FFmpeg demultiplexes without an error.

AVI, FLV and Y4M are checked from what PyAV reports. For the other containers, a file that has lost
its last frames can have the packet flags and the duration of a complete one, so the size fields are
read from the file.
"""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

import av
from av.container import InputContainer

_NOT_FINALIZED = "its writer never closed it"
_INCOMPLETE_FRAME = "its last frame is incomplete"
_HEADER_SEARCH_BYTES = 1 << 16
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_NUT_INDEX_START_CODE = bytes.fromhex("4e58dd672f23e64e")
_MPEG_TS_SYNC_BYTE = 0x47


def detect_truncation(container: InputContainer, path: Path, end_offset: int) -> str | None:
    """Return why `path` is truncated, or None. `end_offset` is the end of its last video packet."""
    match format_name := container.format.name.partition(",")[0]:
        case "avi":
            return None if container.streams.video[0].frames else _NOT_FINALIZED
        case "flv":
            return _check_flv(path)
        case "yuv4mpegpipe":
            return _INCOMPLETE_FRAME if end_offset < path.stat().st_size else None
    if (check_container := _CONTAINER_CHECKS.get(format_name)) is None:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return check_container(data)


def _compare_sizes(declared_size: int, file_size: int) -> str | None:
    """A muxer leaves `declared_size` at 0 until it closes the file."""
    if not declared_size:
        return _NOT_FINALIZED
    missing_bytes = declared_size - file_size
    return f"its last {missing_bytes:,} bytes are missing" if missing_bytes > 0 else None


def _check_flv(path: Path) -> str | None:
    """Check the `filesize` metadata, which FFmpeg exposes only with `flv_full_metadata`."""
    options = {"flv_full_metadata": "1"}
    with av.open(f"file:{path}", format="flv", container_options=options) as container:
        declared_size = container.metadata.get("filesize", "")
        return (
            _compare_sizes(int(declared_size), path.stat().st_size)
            if declared_size.isdecimal()
            else None
        )


def _check_matroska(data: mmap.mmap) -> str | None:
    """Check the segment size, a variable-length integer (RFC 8794)."""
    offset = data.find(_MATROSKA_SEGMENT_ID, 0, _HEADER_SEARCH_BYTES) + len(_MATROSKA_SEGMENT_ID)
    width = 9 - data[offset].bit_length()
    unknown_size = (1 << 7 * width) - 1
    size = int.from_bytes(data[offset : offset + width]) & unknown_size
    return _compare_sizes(0 if size == unknown_size else offset + width + size, len(data))


def _check_mp4(data: mmap.mmap) -> str | None:
    """Check the top-level box sizes, since a fragmented file declares no frame count."""
    offset, last_box_type = 0, b""
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        if size == 1:
            size = int.from_bytes(data[offset + 8 : offset + 16])
        if size < 8:  # The box extends to the end of the file.
            return None
        offset, last_box_type = offset + size, box_type
    # Other boxes contain no frames, and a camera may append a trailer that is not a box.
    is_truncated = last_box_type == b"moof" or (last_box_type == b"mdat" and offset > len(data))
    return _INCOMPLETE_FRAME if is_truncated else None


def _check_asf(data: mmap.mmap) -> str | None:
    """Check the size in the File Properties object."""
    offset = data.find(_ASF_FILE_PROPERTIES_GUID, 0, _HEADER_SEARCH_BYTES)
    if offset < 0:
        return None
    return _compare_sizes(int.from_bytes(data[offset + 40 : offset + 48], "little"), len(data))


def _check_nut(data: mmap.mmap) -> str | None:
    """Check that the pointer at the end of the file leads to the index."""
    offset = max(0, len(data) - int.from_bytes(data[-12:-4]))
    has_index = data[offset : offset + 8] == _NUT_INDEX_START_CODE
    return None if has_index else "its trailing index is missing"


def _check_mpeg_ts(data: mmap.mmap) -> str | None:
    """Check the last sync bytes. Packets have 188 bytes, 192 with a prefix or 204 with a suffix."""
    tail = data[-1024:]
    candidates = (tail[-188::-188], tail[-188::-192], tail[-204::-204])
    is_aligned = any(set(sync_bytes) == {_MPEG_TS_SYNC_BYTE} for sync_bytes in candidates)
    return None if is_aligned else _INCOMPLETE_FRAME


_CONTAINER_CHECKS: dict[str, Callable[[mmap.mmap], str | None]] = {
    "matroska": _check_matroska,
    "mov": _check_mp4,
    "asf": _check_asf,
    "nut": _check_nut,
    "mpegts": _check_mpeg_ts,
}
