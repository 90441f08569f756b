"""Downsamples a weld's trace for display, without hiding a defect."""

import math

import numpy as np
from pydantic import BaseModel

from meltwatch.core.states import LOST, Quality
from meltwatch.service.storage.connection import Connection
from meltwatch.service.storage.traces import TRACE_ROW_DTYPE, StoredTrace, TraceRows, read_trace
from meltwatch.service.storage.weld_search import read_weld

_QUALITIES_BY_SEVERITY = (Quality.GOOD, Quality.IDLE, Quality.UNSEEN, Quality.BAD)


class TraceView(BaseModel):
    """One list element for each point. A point is the worst of `step` consecutive frames."""

    frames: int
    """The frame count of the whole weld."""
    step: int
    frame: list[int]
    time_ms: list[float]
    state: list[str]
    quality: list[Quality]
    p_ok: list[float]


def read_trace_view(
    connection: Connection, weld_id: int, first_frame: int, last_frame: int, max_points: int
) -> TraceView:
    """Downsample the frames from `first_frame` to `last_frame` inclusive that the weld has."""
    frame_count = read_weld(connection, weld_id).frames
    first_frame, last_frame = max(first_frame, 0), min(last_frame, frame_count - 1)
    trace = read_trace(connection, weld_id, first_frame, last_frame)
    return downsample_trace(trace, first_frame, last_frame, max_points, frame_count)


def downsample_trace(
    trace: StoredTrace, first_frame: int, last_frame: int, max_points: int, frame_count: int
) -> TraceView:
    """Divide the frame range into equal bins, and return the worst frame of each.

    The worst frame has the most severe quality and then the lowest `p_ok`. Frames without a row
    count as lost.

    Args:
        trace: The rows from `first_frame` to `last_frame` inclusive.
        frame_count: The frame count of the whole weld.
    """
    bin_size = max(1, math.ceil((last_frame + 1 - first_frame) / max_points))
    states = [(state, Quality(quality)) for state, quality in trace.states]
    lost_state_index = len(states)
    states.append((LOST, Quality.UNSEEN))
    bin_starts = np.arange(first_frame, last_frame + 1, bin_size)
    points = np.zeros(len(bin_starts), TRACE_ROW_DTYPE)
    points["frame"], points["state"] = bin_starts, lost_state_index
    if len(trace.rows):
        points["time_ms"] = np.interp(bin_starts, trace.rows["frame"], trace.rows["time_ms"])
        rows = _append_gap_rows(trace.rows, first_frame, last_frame, lost_state_index)
        ranks = [_QUALITIES_BY_SEVERITY.index(quality) for _, quality in states]
        severities = 2 * np.array(ranks, np.float32)[rows["state"]] + 1 - rows["p_ok"]
        bin_indices = (rows["frame"] - first_frame) // bin_size
        max_severities = np.zeros(len(bin_starts), np.float32)
        np.maximum.at(max_severities, bin_indices, severities)
        worst_indices = np.flatnonzero(severities == max_severities[bin_indices])
        occupied_bins, first_indices = np.unique(bin_indices[worst_indices], return_index=True)
        points[occupied_bins] = rows[worst_indices[first_indices]]
    point_states = [states[index] for index in points["state"].tolist()]
    return TraceView(
        frames=frame_count,
        step=bin_size,
        frame=points["frame"].tolist(),
        time_ms=points["time_ms"].astype(float).round(2).tolist(),
        state=[state for state, _ in point_states],
        quality=[quality for _, quality in point_states],
        p_ok=points["p_ok"].astype(float).round(4).tolist(),
    )


def _append_gap_rows(
    rows: TraceRows, first_frame: int, last_frame: int, lost_state_index: int
) -> TraceRows:
    """Return `rows`, followed by a row for the first and the last frame of each gap in them."""
    frames = np.concatenate([[first_frame - 1], rows["frame"], [last_frame + 1]])
    gap_indices = np.flatnonzero(np.diff(frames) > 1)
    if not len(gap_indices):
        return rows
    gap_rows = np.zeros(2 * len(gap_indices), TRACE_ROW_DTYPE)
    gap_rows["frame"] = np.concatenate([frames[gap_indices] + 1, frames[gap_indices + 1] - 1])
    gap_rows["time_ms"] = np.interp(gap_rows["frame"], rows["frame"], rows["time_ms"])
    gap_rows["state"] = lost_state_index
    return np.concatenate([rows, gap_rows])
