"""Kills a running station, and compares its stored records with the events that it published."""

import json
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from websockets.exceptions import ConnectionClosed

from meltwatch.core.faults import FaultCode
from tests.support.server import Message, StationProcess

type KillPoint = tuple[str, float]
"""A weld event's name, and the delay in seconds from its first occurrence to the kill."""


def run_crash_test(data_directory: Path, kill_points: Iterable[KillPoint]) -> Counter[str]:
    """Start and kill one station per kill point, and count the welds by outcome.

    A weld whose record contradicts its published events is counted as `wrong`.
    """
    published_events = []
    options = ("--model", "demo", "--data-dir", data_directory)
    for kill_point in kill_points:
        with StationProcess("serve", "--source", "simulated", *options) as station:
            published_events += _receive_events_until_killed(station, *kill_point)
    with StationProcess("serve", "--source", "none", *options) as station:
        return _count_record_outcomes(station, published_events)


def _receive_events_until_killed(
    station: StationProcess, trigger_event: str, delay_s: float
) -> list[Message]:
    children, events = station.get_processes()[1:], []
    kill_timer = threading.Timer(delay_s, station.process.kill)
    with station.connect_live() as live, suppress(ConnectionClosed):
        for message in map(json.loads, live):
            if message["type"] == "weld":
                events.append(message)
                if message["event"] == trigger_event and kill_timer.ident is None:
                    kill_timer.start()
    station.process.wait()
    psutil.wait_procs(children, timeout=1)
    return events


def _count_record_outcomes(
    station: StationProcess, published_events: list[Message]
) -> Counter[str]:
    counts: Counter[str] = Counter()
    stored_events = station.client.get("/api/events", params={"limit": 1000}).json()["events"]
    for weld_id in {event["weld_id"] for event in published_events}:
        events = [event for event in published_events if event["weld_id"] == weld_id]
        record = station.client.get(f"/api/welds/{weld_id}").json()
        defects = [event["defect"] for event in events if event["event"] == "defect"]
        verdict = record.get("verdict")
        if events[-1]["event"] == "end":
            outcome, is_consistent = "announced", verdict == events[-1]["verdict"]
        elif any(defect["kind"] == "bad" and defect["over_limit"] for defect in defects):
            outcome, is_consistent = "interrupted after failing", verdict == "not_ok"
        elif FaultCode.STATION_INTERRUPTED in record.get("reason_codes", ()):
            # A failure is stored before it is published, so the record can contain an extra one.
            has_failure = record["reason_codes"][0] != FaultCode.STATION_INTERRUPTED
            expected = "not_ok" if has_failure else "not_decidable"
            outcome, is_consistent = "interrupted", verdict == expected
        else:
            outcome, is_consistent = "ended unheard", verdict is not None
        is_consistent &= all(event in stored_events for event in events)
        counts[outcome if is_consistent else "wrong"] += 1
    return counts
