"""Evaluates the welds in one recording, with the same state machines as a live station."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from pydantic import BaseModel

from meltwatch.camera.recordings.recording import FrameRateSource, Recording
from meltwatch.evaluation.classified_frames import ClassifiedFrame, classify_recording
from meltwatch.evaluation.part_replay import PartReplay
from meltwatch.inspection.part_results import PartResult
from meltwatch.inspection.program import Program
from meltwatch.inspection.recorded_weld import (
    RecordingEvaluator,
    get_recorded_weld,
    get_recording_faults,
    get_recording_program,
    get_weld_interval,
)
from meltwatch.inspection.results import WeldResult
from meltwatch.inspection.tracker import TrackerEvent, WeldEnded, WeldTracker
from meltwatch.models.penetration.classifier import FrameClassifier


class Analysis(BaseModel):
    """The output of `meltwatch analyze --json`. The field names are public."""

    recording: str
    frames: int
    """The number of frames that were decoded and classified."""
    frames_lost: int
    """The number of frames that are missing from the recording, or damaged."""
    fps: float
    fps_from: FrameRateSource
    model: str
    """The model's identity."""
    provider: str
    simulated: bool
    """Whether the recording or the model's training data is simulated."""
    program: Program
    welds: list[WeldResult]
    notes: list[str]
    part: PartResult | None = None
    """If the recording is a part; `welds` then has the whole attempt as its only element."""


def analyze_recording(
    recording: Recording,
    classifier: FrameClassifier,
    program: Program | None = None,
    *,
    split: bool = False,
    on_frame: Callable[[ClassifiedFrame], object] | None = None,
    part_replay: PartReplay | None = None,
) -> Analysis:
    """Classify every frame of `recording`, and return the result of each weld.

    Args:
        program: The limits. None selects the recorded program, or else the default limits.
        split: If true, segment the recording into welds at idle gaps. If false, the recording
            is one signalled weld.
        on_frame: Called with each classified frame, in order.
        part_replay: Evaluates the recording as a part. Without it, `program` and `split`, the
            recording of a part is evaluated against its recorded plan, with `classifier` alone.
    """
    if not (part_replay or program or split) and (plan := get_recorded_weld(recording).part):
        part_replay = PartReplay(recording, plan, classifier, {})
    program = get_recording_program(recording, program)
    frame_count = 0

    def iter_classified_frames() -> Iterator[ClassifiedFrame]:
        nonlocal frame_count
        for frame in classify_recording(recording, classifier):
            frame_count += 1
            if part_replay:
                frame = part_replay.add_frame(frame)
            if on_frame:
                on_frame(frame)
            yield frame

    simulated = classifier.model.card.simulated or recording.info.simulated
    if part_replay:
        deque(iter_classified_frames(), maxlen=0)
        part, summary = part_replay.finish_part()
        welds, simulated = [summary], simulated or part_replay.simulated
    else:
        evaluate_welds = _evaluate_unsignalled_welds if split else _evaluate_signalled_weld
        part, welds = None, evaluate_welds(recording, iter_classified_frames(), program)
    return Analysis(
        recording=recording.info.name,
        frames=frame_count,
        frames_lost=len(recording) - frame_count,
        fps=recording.info.fps,
        fps_from=recording.fps_from,
        model=classifier.model.identity,
        provider=classifier.provider,
        simulated=simulated,
        program=program,
        welds=welds,
        part=part,
        notes=list(_iter_notes(recording, classifier, program, split)),
    )


def _evaluate_signalled_weld(
    recording: Recording, frames: Iterable[ClassifiedFrame], program: Program
) -> list[WeldResult]:
    evaluator = RecordingEvaluator(get_weld_interval(recording), program)
    for frame in frames:
        evaluator.add_frame(frame.number, frame.time_s, frame.prediction)
    return [evaluator.finish_weld(get_recording_faults(recording))]


def _evaluate_unsignalled_welds(
    recording: Recording, frames: Iterable[ClassifiedFrame], program: Program
) -> list[WeldResult]:
    tracker = WeldTracker(recording.info.fps, program, is_live=False)
    events: list[TrackerEvent] = []
    for frame in frames:
        events += tracker.add_frame(frame.number, frame.time_s, frame.prediction)
    events += tracker.finish_stream()
    faults = get_recording_faults(recording)
    return [
        event.result.with_monitoring_faults(faults)
        for event in events
        if isinstance(event, WeldEnded)
    ]


def _iter_notes(
    recording: Recording, classifier: FrameClassifier, program: Program, split: bool
) -> Iterator[str]:
    if classifier.model.card.simulated:
        yield "The model was trained on simulated welds: it says nothing about real ones."
    if recording.info.simulated:
        yield "The recording is simulated."
    if recording.thinned:
        yield "The recorder dropped frames, which count as lost."
    if split and not program.expected_length_s:
        yield "With no expected length, a long laser dropout looks like the gap between two welds."
    yield from recording.notes
    yield from recording.damage_messages
