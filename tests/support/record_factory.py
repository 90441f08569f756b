"""Inserts synthetic welds, traces and recordings directly into a data directory."""

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from meltwatch.camera.frame import FrameSource
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.core.states import IDLE, NOT_PENETRATED, PENETRATED
from meltwatch.inspection.program import Program
from meltwatch.service.storage.connection import Connection
from meltwatch.service.storage.data_directory import DATABASE_FILE, get_recording_directory
from meltwatch.service.storage.migrations import open_write_connection
from meltwatch.service.storage.recordings import store_recording_metadata
from meltwatch.service.storage.traces import TRACE_ROW_DTYPE, StoredTrace, insert_trace_chunk
from meltwatch.service.storage.welds import RecordingInfo

STATES = [(PENETRATED, "good"), (NOT_PENETRATED, "bad"), (IDLE, "idle")]
CYCLE_S = 10
"""The time between the starts of consecutive welds."""
FRAME_PERIOD_MS = 5
TRACE_CHUNK_FRAMES = 100
_DEFAULT_LIMITS = Program().model_dump_json()


@contextmanager
def open_transaction(data_directory: Path) -> Iterator[Connection]:
    """Create the database if necessary, and yield a connection that commits on exit."""
    data_directory.mkdir(parents=True, exist_ok=True)
    with closing(open_write_connection(data_directory / DATABASE_FILE)) as connection, connection:
        connection.execute("BEGIN")
        yield connection


def insert_weld(connection: Connection, weld_id: int, **columns: object) -> None:
    """Insert an ok weld. `columns` overrides the values in table `welds`."""
    row = {"id": weld_id, "started_at": time.time(), "part_id": "", "program": "default"}
    row |= {"limits": _DEFAULT_LIMITS, "simulated": True, "verdict": "ok", **columns}
    connection.execute(f"INSERT INTO welds ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)


def insert_welds(connection: Connection, weld_count: int, last_started_at: float) -> None:
    """Insert welds at intervals of CYCLE_S. About 5% are not_ok, and 5% not_decidable."""
    rng = random.Random(0)
    for weld_id in range(1, weld_count + 1):
        insert_weld(
            connection,
            weld_id,
            started_at=last_started_at - CYCLE_S * (weld_count - weld_id),
            part_id=f"LID-{weld_id:07d}-{rng.getrandbits(16):04X}",
            program=rng.choice(["lid", "tab", "can"]),
            verdict=rng.choices(["ok", "not_ok", "not_decidable"], [18, 1, 1])[0],
        )


def insert_trace(connection: Connection, weld_id: int, states: Sequence[str]) -> None:
    """Insert a trace with one frame per state, and update the weld's frame count and duration."""
    state_names = [name for name, _ in STATES]
    rows = np.zeros(len(states), TRACE_ROW_DTYPE)
    rows["frame"] = np.arange(len(states))
    rows["time_ms"] = FRAME_PERIOD_MS * rows["frame"]
    rows["state"] = [state_names.index(state) for state in states]
    rows["p_ok"] = rows["state"] == 0
    for start in range(0, len(rows), TRACE_CHUNK_FRAMES):
        chunk = StoredTrace(rows[start : start + TRACE_CHUNK_FRAMES], STATES)
        insert_trace_chunk(connection, weld_id, chunk)
    connection.execute(
        "UPDATE welds SET frames = ?, duration_ms = ? WHERE id = ?",
        [len(states), FRAME_PERIOD_MS * len(states), weld_id],
    )


def insert_recording(
    connection: Connection,
    data_directory: Path,
    weld_id: int,
    source: FrameSource,
    frame_count: int,
) -> RecordingInfo:
    """Write the first `frame_count` frames of `source` as the weld's recording."""
    with RecordingWriter(get_recording_directory(data_directory, weld_id), source.info) as writer:
        for frame in itertools.islice(source.iter_frames(), frame_count):
            writer.write_frame(frame)
    recording_info = RecordingInfo(
        state="kept",
        frames=frame_count,
        last_frame=frame_count - 1,
        size_bytes=writer.bytes_written,
        width=source.info.width,
        height=source.info.height,
        simulated=source.info.simulated,
    )
    store_recording_metadata(connection, weld_id, recording_info)
    return recording_info
