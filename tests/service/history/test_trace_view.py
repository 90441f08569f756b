import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from meltwatch.service.history.trace_view import downsample_trace
from meltwatch.service.storage.traces import TRACE_ROW_DTYPE, StoredTrace

STATES = [("penetrated", "good"), ("idle", "idle"), ("unknown", "unseen"), ("shallow", "bad")]
LOST_INDEX = len(STATES)
SEVERITIES = {"good": 0, "idle": 1, "unseen": 2, "bad": 3}


def downsample_states(state_indices, max_points):
    """Downsample a trace with one frame for each state index. LOST_INDEX leaves a gap."""
    frames = np.flatnonzero(np.array(state_indices) != LOST_INDEX)
    rows = np.zeros(len(frames), TRACE_ROW_DTYPE)
    rows["frame"], rows["time_ms"] = frames, 5 * frames
    rows["state"] = np.array(state_indices)[frames]
    rows["p_ok"] = rows["state"] == 0
    frame_count = len(state_indices)
    return downsample_trace(StoredTrace(rows, STATES), 0, frame_count - 1, max_points, frame_count)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, LOST_INDEX), st.integers(1, 25)), min_size=1, max_size=12),
    st.integers(1, 60),
)
def test_each_point_is_worst_frame_of_its_bin(runs, max_points):
    state_indices = [index for index, length in runs for _ in range(length)]
    view = downsample_states(state_indices, max_points)

    states = [[*STATES, ("lost", "unseen")][index] for index in state_indices]
    severities = [SEVERITIES[quality] for _, quality in states]
    bin_starts = range(0, len(states), view.step)
    assert len(view.frame) == len(bin_starts) <= max_points
    assert [SEVERITIES[quality.value] for quality in view.quality] == [
        max(severities[start : start + view.step]) for start in bin_starts
    ]
    assert view.state == [states[frame][0] for frame in view.frame]


def test_single_bad_frame_in_long_weld_is_visible():
    state_indices = [0] * 120_000
    state_indices[77_777] = 3
    view = downsample_states(state_indices, 1000)

    point_index = view.state.index("shallow")
    assert (view.frame[point_index], view.time_ms[point_index]) == (77_777, 388_885)
    assert view.state.count("penetrated") == 999


def test_weld_without_frames_has_no_points():
    assert downsample_states([], 1000).frame == []
