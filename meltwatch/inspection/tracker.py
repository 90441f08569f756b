"""Segments a stream of frames and signals into welds, and evaluates each one."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from meltwatch.core.faults import Fault, FaultCode, create_fault
from meltwatch.core.states import FramePrediction, Quality
from meltwatch.core.timing import get_max_frame_gap_s
from meltwatch.inspection.defects import TIME_TOLERANCE_S
from meltwatch.inspection.evaluator import WeldEvaluator
from meltwatch.inspection.part_evaluator import PartEvaluator
from meltwatch.inspection.part_results import PartResult
from meltwatch.inspection.program import Program
from meltwatch.inspection.results import Defect, WeldResult
from meltwatch.inspection.seam_cutter import PartFrame


@dataclass(frozen=True, slots=True)
class WeldStarted:
    """A start signal took effect, or the beam has been on for more than a stray frame."""

    weld_id: int
    time_s: float
    signalled: bool


@dataclass(frozen=True, slots=True)
class DefectFound:
    """A run exceeded the run limit. The event repeats if an unseen run becomes a bad one."""

    weld_id: int
    defect: Defect


@dataclass(frozen=True, slots=True)
class PartProgressed:
    """A seam of a part has started or ended."""

    weld_id: int
    progress: PartResult


@dataclass(frozen=True, slots=True)
class WeldEnded:
    """Follows every `WeldStarted`, exactly once."""

    weld_id: int
    time_s: float
    result: WeldResult
    monitoring_faults: tuple[Fault, ...]
    """The result's faults that concern the monitoring, and not the content of the frames."""
    part: PartResult | None = None


type TrackerEvent = WeldStarted | DefectFound | PartProgressed | WeldEnded


@dataclass(slots=True)
class _OpenWeld:
    weld_id: int | None
    """None while an unsignalled weld may still turn out to be a stray frame."""
    program: Program
    evaluator: WeldEvaluator | PartEvaluator
    start_s: float
    signalled: bool
    timeout_s: float
    beam_end_s: float = 0.0
    beam_frame_count: int = 0
    classified_frame_count: int = 0

    def add_fault(self, code: FaultCode, **parameters: object) -> None:
        self.evaluator.add_monitoring_fault(create_fault(code, **parameters))


class WeldTracker:
    """A pure state machine. Every time is on the frames' clock, which is monotonic.

    A signal is queued until the frames that precede it have arrived, so a later `add_frame` or
    `advance_time` returns its events. Between signalled welds, a weld runs from idle to idle.

    Args:
        fps: The frame rate. A change applies from the next weld on.
        unsignalled_program: The program of welds without signals; None ignores such welds.
        is_live: False for a recording, which has no timeout and needs no expected length.
        allocate_weld_id: Returns the id of an unsignalled weld.
    """

    def __init__(
        self,
        fps: float,
        unsignalled_program: Program | None,
        *,
        is_live: bool = True,
        allocate_weld_id: Callable[[], int] | None = None,
    ) -> None:
        self.fps = fps
        self.unsignalled_program = unsignalled_program
        self._is_live = is_live
        self._allocate_weld_id = allocate_weld_id or count(1).__next__
        self._weld: _OpenWeld | None = None
        self._signals: deque[tuple[float, _OpenWeld | None]] = deque()
        """Each signal's time, with the weld that it starts, or None for a stop."""
        self._idle_frame: tuple[int, float, FramePrediction] | None = None
        """The latest frame, if it was idle."""
        self._frame_time_s = -math.inf

    def signal_start(self, time_s: float, weld_id: int, program: Program | None) -> None:
        """Queue a start signal. `program` is None if the signal names an unknown one."""
        weld = self._create_weld(weld_id, program or Program(), time_s)
        if program is None:
            weld.add_fault(FaultCode.UNKNOWN_PROGRAM)
        elif program.lacks_expected_length:
            weld.add_fault(FaultCode.LENGTH_NOT_CHECKED)
        self._signals.append((time_s, weld))

    def signal_part_start(self, time_s: float, weld_id: int, evaluator: PartEvaluator) -> None:
        """Queue the start signal of a part, which is one signalled weld with many seams."""
        weld = self._create_weld(weld_id, evaluator.plan.create_overall_program(), time_s)
        weld.evaluator = evaluator
        self._signals.append((time_s, weld))

    def signal_stop(self, time_s: float) -> None:
        """Queue a stop signal. It has no effect unless a signalled weld is open by then."""
        self._signals.append((time_s, None))

    def add_monitoring_fault(self, fault: Fault, weld_id: int | None = None) -> None:
        """Keep weld `weld_id` from being ok or, if that is None, every open and queued weld."""
        for weld in (self._weld, *(weld for _, weld in self._signals)):
            if weld and weld_id in (None, weld.weld_id):
                weld.evaluator.add_monitoring_fault(fault)

    def add_frame(
        self,
        number: int,
        time_s: float,
        prediction: FramePrediction,
        model_identity: str | None = None,
    ) -> list[TrackerEvent]:
        """Consume the next frame. A gap in the numbers or times counts as lost frames."""
        events = self._apply_signals(time_s + TIME_TOLERANCE_S) if self._signals else []
        is_idle = prediction.quality is Quality.IDLE
        if self._weld is None and self.unsignalled_program and not is_idle:
            self._weld = self._create_unsignalled_weld(self.unsignalled_program, time_s)
        self._frame_time_s = time_s
        self._idle_frame = (number, time_s, prediction) if is_idle else None
        if weld := self._weld:
            defects: Sequence[Defect] = ()
            if isinstance(weld.evaluator, WeldEvaluator):
                defects = weld.evaluator.add_frame(number, time_s, prediction)
            elif weld.evaluator.add_frame(PartFrame(number, time_s, prediction, model_identity)):
                assert weld.weld_id is not None
                events.append(PartProgressed(weld.weld_id, weld.evaluator.get_progress()))
            if not weld.signalled:
                events += self._track_beam(weld, time_s, prediction.quality, bool(defects))
            if defects and weld.weld_id is not None:
                events += [DefectFound(weld.weld_id, defect) for defect in defects]
            if time_s > weld.start_s + weld.timeout_s and self._is_live:
                events += self._end_on_timeout(weld, time_s)
        return events

    def advance_time(self, now_s: float) -> list[TrackerEvent]:
        """Apply the timeouts. Call it every few tens of milliseconds while no frame is queued."""
        overdue_s = now_s - get_max_frame_gap_s(self.fps)
        events = self._apply_signals(overdue_s)
        weld = self._weld
        if weld is None or self._signals:
            return events
        if max(self._frame_time_s, weld.start_s) < overdue_s:
            weld.add_fault(FaultCode.FRAMES_STOPPED)
            if not weld.signalled:
                return events + self._end_weld(now_s)
        if now_s > weld.start_s + weld.timeout_s:
            events += self._end_on_timeout(weld, now_s)
        return events

    def finish_stream(self) -> list[TrackerEvent]:
        """End every weld, because no more frames will arrive."""
        events = self._apply_signals(math.inf)
        if weld := self._weld:
            if weld.signalled or self._is_live or not self._idle_frame:
                weld.add_fault(FaultCode.END_NOT_SEEN)
            events += self._end_weld(max(self._frame_time_s, weld.start_s))
        return events

    def _create_weld(self, weld_id: int | None, program: Program, time_s: float) -> _OpenWeld:
        signalled = weld_id is not None
        evaluator = WeldEvaluator(program, self.fps, time_s if signalled else None)
        timeout_s = program.expected_length_s + program.timeout_s
        return _OpenWeld(weld_id, program, evaluator, time_s, signalled, timeout_s)

    def _create_unsignalled_weld(self, program: Program, time_s: float) -> _OpenWeld:
        weld = self._create_weld(None, program, time_s)
        assert isinstance(weld.evaluator, WeldEvaluator)
        if self._idle_frame:
            weld.evaluator.add_frame(*self._idle_frame)
        else:
            weld.add_fault(FaultCode.START_NOT_SEEN)
        if self._is_live and program.lacks_expected_length:
            weld.add_fault(FaultCode.LENGTH_NOT_CHECKED)
        return weld

    def _apply_signals(self, until_s: float) -> list[TrackerEvent]:
        events: list[TrackerEvent] = []
        while self._signals and self._signals[0][0] <= until_s:
            time_s, starting_weld = self._signals.popleft()
            if starting_weld:
                events += self._start_signalled_weld(starting_weld)
            elif self._weld and self._weld.signalled:
                events += self._end_weld(time_s, stop_time_s=time_s)
        return events

    def _start_signalled_weld(self, weld: _OpenWeld) -> list[TrackerEvent]:
        assert weld.weld_id is not None
        if running := self._weld:
            if running.signalled:
                # The next stop may belong to either weld, so neither can pass.
                running.add_fault(FaultCode.SECOND_START)
                weld.add_fault(FaultCode.STARTED_BEFORE_STOP)
            elif not self._idle_frame:
                running.add_fault(FaultCode.INTERRUPTED_BY_START)
        events = self._end_weld(weld.start_s)
        self._weld = weld
        return [*events, WeldStarted(weld.weld_id, weld.start_s, signalled=True)]

    def _track_beam(
        self, weld: _OpenWeld, time_s: float, quality: Quality, has_defect: bool
    ) -> list[TrackerEvent]:
        """Start an unsignalled weld once it is more than a stray frame; end it once it is idle."""
        period_s = 1 / self.fps
        if quality is Quality.IDLE:
            idle_s = time_s + period_s - weld.beam_end_s
            has_ended = idle_s > weld.program.idle_gap_ms / 1000 + TIME_TOLERANCE_S
            return self._end_weld(time_s) if has_ended else []
        weld.beam_end_s = time_s + period_s
        if weld.weld_id is not None:
            return []
        weld.beam_frame_count += 1
        weld.classified_frame_count += quality is not Quality.UNSEEN
        is_long = weld.beam_frame_count * period_s > weld.program.max_run_s + TIME_TOLERANCE_S
        if not (weld.classified_frame_count > 1 or is_long or has_defect):
            return []
        weld.weld_id = self._allocate_weld_id()
        return [WeldStarted(weld.weld_id, weld.start_s, signalled=False)]

    def _end_on_timeout(self, weld: _OpenWeld, time_s: float) -> list[TrackerEvent]:
        code = FaultCode.STOP_TIMEOUT if weld.signalled else FaultCode.END_TIMEOUT
        weld.add_fault(code, timeout_s=weld.timeout_s)
        return self._end_weld(time_s)

    def _end_weld(self, time_s: float, stop_time_s: float | None = None) -> list[TrackerEvent]:
        weld, self._weld = self._weld, None
        if weld is None or weld.weld_id is None:
            return []
        if isinstance(weld.evaluator, WeldEvaluator):
            part, result = None, weld.evaluator.finish_weld(stop_time_s)
        else:
            part, result = weld.evaluator.finish_part(stop_time_s)
        return [WeldEnded(weld.weld_id, time_s, result, weld.evaluator.monitoring_faults, part)]
