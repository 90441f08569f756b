"""The start and stop signals of the simulated busbar line, which has no PLC to send them."""

import time
from contextlib import suppress

from meltwatch.camera.simulated.busbar import PART_TYPE, PAUSE_S
from meltwatch.core.states import Quality
from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.station import Station
from meltwatch.service.station.weld_controller import NoActiveWeldError, WeldHandle

STOP_IDLE_S = 0.3
"""Longer than the gap that a missing seam leaves."""
START_IDLE_S = PAUSE_S - 0.7


class SimulatedPartSignals:
    """Append `handle_results` to `station.on_results`. Both signals are sent in the idle pause."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._handle: WeldHandle | None = None
        self._has_seen_beam = False
        self._beam_time_s = 0.0

    def handle_results(self, results: list[FrameResult]) -> None:
        for result in results:
            if result.prediction.quality is not Quality.IDLE:
                self._beam_time_s, self._has_seen_beam = result.time_s, True
        idle_s = results[-1].time_s - self._beam_time_s
        if self._handle is None and idle_s > START_IDLE_S:
            part_id = time.strftime("BUSBAR-%y%m%d-%H%M%S")
            self._handle, self._has_seen_beam = self._station.start_part(part_id, PART_TYPE), False
        elif self._handle and self._has_seen_beam and idle_s > STOP_IDLE_S:
            handle, self._handle = self._handle, None
            with suppress(NoActiveWeldError):  # A client has stopped or replaced the part.
                self._station.stop_part(handle.weld.id)
