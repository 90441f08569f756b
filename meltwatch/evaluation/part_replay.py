"""Evaluates a recording as one part, with the state machine of a live station."""

from collections.abc import Mapping

from meltwatch.camera.recordings.recording import Recording
from meltwatch.evaluation.classified_frames import ClassifiedFrame, classify_recording
from meltwatch.inspection.part_evaluator import PartEvaluator, PartOutcome
from meltwatch.inspection.part_type import PartPlan
from meltwatch.inspection.recorded_weld import get_recording_faults, get_weld_interval
from meltwatch.inspection.seam_cutter import PartFrame
from meltwatch.models.penetration.classifier import FrameClassifier


class PartReplay:
    """Receives the predictions of the `default` classifier, and substitutes each seam's own.

    Args:
        classifiers: By `Program.model`. A program whose model is not among them uses `default`.
            Each one classifies the whole recording here.
    """

    def __init__(
        self,
        recording: Recording,
        plan: PartPlan,
        default: FrameClassifier,
        classifiers: Mapping[str, FrameClassifier],
    ) -> None:
        self._recording, self._plan = recording, plan
        self._interval = get_weld_interval(recording)
        models = {
            name: classifiers.get(program.model or "", default).model
            for name, program in plan.programs.items()
        }
        self.simulated = any(model.card.simulated for model in models.values())
        self._identities = {name: model.identity for name, model in models.items()}
        self._predictions = {
            each.model.identity: {
                frame.number: frame.prediction for frame in classify_recording(recording, each)
            }
            for each in classifiers.values()
            if each.model.identity != default.model.identity
        }
        self._evaluator: PartEvaluator | None = None
        self._stop_time_s: float | None = None

    def add_frame(self, frame: ClassifiedFrame) -> ClassifiedFrame:
        """Consume the next frame, and return it with the prediction that was evaluated."""
        number, time_s, interval = frame.number, frame.time_s, self._interval
        if number not in interval:
            return frame
        evaluator = self._get_evaluator(interval.get_start_time_s(number, time_s))
        identity = self._identities.get(evaluator.next_program_name or "")
        if identity in self._predictions:
            frame = frame._replace(prediction=self._predictions[identity][number])
        evaluator.add_frame(PartFrame(number, time_s, frame.prediction, identity))
        self._stop_time_s = interval.get_stop_time_s(number, time_s)
        return frame

    def finish_part(self) -> PartOutcome:
        evaluator = self._get_evaluator(0.0)
        for fault in get_recording_faults(self._recording):
            evaluator.add_monitoring_fault(fault)
        return evaluator.finish_part(self._stop_time_s)

    def _get_evaluator(self, start_time_s: float) -> PartEvaluator:
        if self._evaluator is None:
            fps = self._interval.fps
            self._evaluator = PartEvaluator(self._plan, self._identities, fps, start_time_s)
        return self._evaluator
