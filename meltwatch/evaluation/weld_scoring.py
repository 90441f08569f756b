"""Compares a model's predictions for one weld with the weld's labels."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from meltwatch.camera.recordings.recording import Recording
from meltwatch.core.arrays import FloatArray
from meltwatch.core.states import IDLE, UNKNOWN, FramePrediction, Quality
from meltwatch.datasets.welds.dataset import DatasetWeld
from meltwatch.evaluation.classified_frames import ClassifiedFrame, classify_recording
from meltwatch.evaluation.metrics import Proportion
from meltwatch.inspection.recorded_weld import (
    RecordingEvaluator,
    get_recording_faults,
    get_recording_program,
    get_weld_interval,
)
from meltwatch.inspection.results import Verdict
from meltwatch.models.penetration.classifier import FrameClassifier

CALIBRATION_BIN_COUNT = 10
MAX_WORST_FRAMES_PER_WELD = 3


class FrameOutcome(NamedTuple):
    """A frame's label, and the two predictions that it is compared with."""

    label: str
    nearest_class: str
    state: str


@dataclass(frozen=True)
class ExampleFrame:
    """A frame that is kept, with its image, for the report. Ordered by `severity`."""

    weld_name: str
    number: int
    label: str | None
    prediction: FramePrediction
    image: FloatArray
    severity: float = 0.0
    """4 to 5 for a false OK, 2 to 3 for a false alarm, and 1 for any other error."""

    def __lt__(self, other: ExampleFrame) -> bool:
        return self.severity < other.severity


@dataclass
class CalibrationTotals:
    """The sums over the frames of one `p_ok` bin."""

    frame_count: int = 0
    p_ok_sum: float = 0.0
    good_label_count: int = 0


@dataclass
class WeldScore:
    """The counts for one weld, and a bounded number of example frames."""

    weld: DatasetWeld
    predicted_verdict: Verdict = "not_decidable"
    labelled_verdict: Verdict = "not_decidable"
    """The verdict computed from the labels; `not_decidable` if too few frames are labelled."""
    outcome_counts: Counter[FrameOutcome] = field(default_factory=Counter)
    calibration_bins: dict[int, CalibrationTotals] = field(
        default_factory=lambda: defaultdict(CalibrationTotals)
    )
    sampled_frames: list[ExampleFrame] = field(default_factory=list)
    worst_frames: list[ExampleFrame] = field(default_factory=list)
    """A min-heap of the most severe errors."""
    recording_notes: list[str] = field(default_factory=list)
    """The recording's notes, and its first damage message."""

    def add_labelled_frame(
        self, frame: ClassifiedFrame, label: str, label_quality: Quality
    ) -> None:
        prediction = frame.prediction
        self.outcome_counts[FrameOutcome(label, prediction.nearest_class, prediction.state)] += 1
        if label_quality is not Quality.IDLE and prediction.quality in (Quality.GOOD, Quality.BAD):
            bin_index = min(int(prediction.p_ok * CALIBRATION_BIN_COUNT), CALIBRATION_BIN_COUNT - 1)
            totals = self.calibration_bins[bin_index]
            totals.frame_count += 1
            totals.p_ok_sum += prediction.p_ok
            totals.good_label_count += label_quality is Quality.GOOD
        if prediction.state != label:
            severity = _compute_error_severity(prediction, label_quality)
            is_full = len(self.worst_frames) == MAX_WORST_FRAMES_PER_WELD
            push = heapq.heappushpop if is_full else heapq.heappush
            push(
                self.worst_frames,
                ExampleFrame(
                    self.weld.name, frame.number, label, prediction, frame.image, severity
                ),
            )

    def compute_frame_proportions(self, ok_classes: list[str]) -> dict[str, Proportion]:
        """Return this weld's contribution to each frame-level rate, by the rate's public name."""
        counts = self.outcome_counts
        idle = [outcome for outcome in counts if outcome.label == IDLE]
        welding = [outcome for outcome in counts if outcome.label != IDLE]
        good = [outcome for outcome in welding if outcome.label in ok_classes]
        bad = [outcome for outcome in welding if outcome.label not in ok_classes]

        def count_matches(
            outcomes: list[FrameOutcome], predicate: Callable[[FrameOutcome], bool]
        ) -> Proportion:
            match_count = sum(counts[outcome] for outcome in outcomes if predicate(outcome))
            return Proportion(match_count, sum(counts[outcome] for outcome in outcomes))

        return {
            "false_ok_rate": count_matches(bad, lambda outcome: outcome.state in ok_classes),
            "false_alarm_rate": count_matches(
                good, lambda outcome: outcome.state not in (*ok_classes, UNKNOWN)
            ),
            "unknown_rate": count_matches(welding, lambda outcome: outcome.state == UNKNOWN),
            "accuracy": count_matches(
                welding, lambda outcome: outcome.nearest_class == outcome.label
            ),
            "idle_ok_rate": count_matches(idle, lambda outcome: outcome.state in ok_classes),
        }


def score_weld(
    weld: DatasetWeld, recording: Recording, classifier: FrameClassifier, sample_size: int
) -> WeldScore:
    """Classify the frames of `recording`, and compare them with the labels of `weld`.

    Unlabelled frames are classified too, because out-of-distribution detection is stateful.

    Args:
        sample_size: The maximum number of evenly spaced frames to keep in `sampled_frames`.
    """
    score = WeldScore(weld)
    interval, program = get_weld_interval(recording), get_recording_program(recording)
    prediction_evaluator = RecordingEvaluator(interval, program)
    label_evaluator = RecordingEvaluator(interval, program)
    ok_classes = classifier.model.card.ok_classes
    ground_truth = {label: _create_ground_truth(label, ok_classes) for label in weld.labels}
    stride = math.ceil(len(recording.frame_numbers) / sample_size) if sample_size else 0
    for index, frame in enumerate(classify_recording(recording, classifier)):
        prediction_evaluator.add_frame(frame.number, frame.time_s, frame.prediction)
        label = weld.get_label(frame.number)
        if label is not None:
            score.add_labelled_frame(frame, label, ground_truth[label].quality)
            label_evaluator.add_frame(frame.number, frame.time_s, ground_truth[label])
        if stride and index % stride == stride // 2:
            score.sampled_frames.append(
                ExampleFrame(weld.name, frame.number, label, frame.prediction, frame.image)
            )
    recording_faults = get_recording_faults(recording)
    score.predicted_verdict = prediction_evaluator.finish_weld(recording_faults).verdict
    score.labelled_verdict = label_evaluator.finish_weld().verdict
    score.recording_notes = [*recording.notes, *recording.damage_messages[:1]]
    return score


def _create_ground_truth(label: str, ok_classes: list[str]) -> FramePrediction:
    """Return the prediction of a perfect model for a frame with `label`."""
    is_good = label in ok_classes
    quality = Quality.GOOD if is_good else Quality.IDLE if label == IDLE else Quality.BAD
    return FramePrediction(label, quality, float(is_good), label, 0.0)


def _compute_error_severity(prediction: FramePrediction, label_quality: Quality) -> float:
    if prediction.quality is Quality.GOOD and label_quality is not Quality.GOOD:
        return 4 + prediction.p_ok
    if label_quality is Quality.GOOD and prediction.quality in (Quality.BAD, Quality.IDLE):
        return 3 - prediction.p_ok
    return 1
