"""Table `traces`: the result of each frame, stored in chunks while its weld is running."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from meltwatch.service.storage.connection import Connection

TRACE_ROW_DTYPE = np.dtype(
    [("frame", "<i4"), ("time_ms", "<f4"), ("state", "<u2"), ("p_ok", "<f4"), ("distance", "<f2")]
)
"""The stored format. `frame` counts from the weld's first frame, and `time_ms` from its start."""
MAX_FRAME_INDEX = 2**31 - 2

type TraceRows = NDArray[Any]
"""A structured array of TRACE_ROW_DTYPE."""


@dataclass(frozen=True)
class StoredTrace:
    """Consecutive rows of one weld's trace."""

    rows: TraceRows
    """Sorted by `frame`. A lost frame has no row."""
    states: list[tuple[str, str]]
    """The state and the quality for each value of the rows' `state` field."""


def insert_trace_chunk(connection: Connection, weld_id: int, chunk: StoredTrace) -> None:
    first_frame, last_frame = chunk.rows["frame"][[0, -1]].tolist()
    connection.execute(
        "INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?, ?)",
        [weld_id, first_frame, last_frame, to_json(chunk.states).decode(), chunk.rows.tobytes()],
    )


def read_trace(
    connection: Connection, weld_id: int, first_frame: int = 0, last_frame: int = MAX_FRAME_INDEX
) -> StoredTrace:
    """Return the rows from `first_frame` to `last_frame` inclusive."""
    chunks = connection.execute(
        "SELECT states, rows FROM traces WHERE weld_id = ? AND first_frame <= ? "
        "AND last_frame >= ? ORDER BY first_frame",
        [weld_id, last_frame, first_frame],
    ).fetchall()
    rows = np.frombuffer(b"".join(chunk["rows"] for chunk in chunks), TRACE_ROW_DTYPE)
    start_row, stop_row = np.searchsorted(rows["frame"], [first_frame, last_frame + 1])
    # A weld's state table is append-only, so the last chunk's is valid for the earlier chunks.
    states = [tuple(state) for state in from_json(chunks[-1]["states"])] if chunks else []
    return StoredTrace(rows[start_row:stop_row], states)
