"""Describes the station's time zone to the dashboard, so that pages agree with reports."""

import time
from bisect import bisect_left
from itertools import pairwise

YEAR_S = 365 * 86_400
HISTORY_S = 15 * YEAR_S
SAMPLE_INTERVAL_S = 28 * 86_400
"""Shorter than the time between two changes of a zone's offset."""


def list_utc_offsets() -> list[tuple[int, int]]:
    """Return each Unix time from which a UTC offset applies, with that offset in seconds.

    It covers HISTORY_S before now and one year after. A host need not know its zone's IANA name.
    """
    now_s = int(time.time())
    sample_times = range(now_s - HISTORY_S, now_s + YEAR_S, SAMPLE_INTERVAL_S)
    change_times = [
        _find_offset_change(start_s, end_s)
        for start_s, end_s in pairwise(sample_times)
        if _get_offset_s(start_s) != _get_offset_s(end_s)
    ]
    return [(time_s, _get_offset_s(time_s)) for time_s in (sample_times[0], *change_times)]


def _get_offset_s(time_s: int) -> int:
    return time.localtime(time_s).tm_gmtoff


def _find_offset_change(start_s: int, end_s: int) -> int:
    """Return the first time after `start_s` that has the offset of `end_s`."""
    offset_s, times = _get_offset_s(end_s), range(start_s, end_s)
    return start_s + bisect_left(times, True, key=lambda time_s: _get_offset_s(time_s) == offset_s)
