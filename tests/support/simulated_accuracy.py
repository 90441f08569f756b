"""Compares classifiers' predictions and verdicts with the labels of simulated welds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import cv2

from meltwatch.camera.frame import Pixels
from meltwatch.camera.simulated.process import DEFAULT_FPS
from meltwatch.camera.simulated.scene import HOLE_OPENING_RANGE
from meltwatch.camera.simulated.weld import SimulatedWeld
from meltwatch.core.states import (
    IDLE,
    NOT_PENETRATED,
    PENETRATED,
    UNKNOWN,
    FramePrediction,
    Quality,
)
from meltwatch.inspection.evaluator import WeldEvaluator
from meltwatch.inspection.program import Program
from meltwatch.inspection.results import WeldResult
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.stream import StreamClassifier

LABEL_QUALITIES = {PENETRATED: Quality.GOOD, NOT_PENETRATED: Quality.BAD, IDLE: Quality.IDLE}


def classify_raw_images(
    classifier: FrameClassifier, raw_images: Iterable[Pixels], fps: float = DEFAULT_FPS
) -> list[FramePrediction]:
    """Classify 8-bit `raw_images` as a new stream."""
    images = [classifier.preprocess_frame(pixels, 8) for pixels in raw_images]
    times_s = [number / fps for number in range(len(images))]
    return StreamClassifier(classifier, fps).classify_images(images, times_s)


def evaluate_predictions(
    predictions: Iterable[FramePrediction], fps: float = DEFAULT_FPS
) -> WeldResult:
    """Return the default program's result on consecutive frames."""
    evaluator = WeldEvaluator(Program(), fps)
    for number, prediction in enumerate(predictions):
        evaluator.add_frame(number, number / fps, prediction)
    return evaluator.finish_weld()


def compute_verdict(predictions: Iterable[FramePrediction], fps: float = DEFAULT_FPS) -> str:
    return evaluate_predictions(predictions, fps).verdict


def evaluate_classifiers(
    classifiers: Mapping[str, FrameClassifier],
    welds: Iterable[SimulatedWeld],
    gains: Sequence[float] = (),
) -> dict[tuple[str, float], Counter]:
    """Return outcome counts by (classifier name, gain). `gains` are applied to good welds only."""
    totals = defaultdict(Counter)
    for weld in welds:
        images = [frame.pixels for frame in weld.iter_frames()]
        true_verdict = compute_verdict(
            FramePrediction(label, LABEL_QUALITIES[label], 0, label, 0) for label in weld.labels
        )
        for gain in (1, *gains) if true_verdict == "ok" else (1,):
            scaled_images = [cv2.convertScaleAbs(image, alpha=gain) for image in images]
            for name, classifier in classifiers.items():
                predictions = classify_raw_images(classifier, scaled_images)
                totals[name, gain].update(_count_outcomes(predictions, weld, true_verdict))
    return dict(totals)


def _count_outcomes(
    predictions: Sequence[FramePrediction], weld: SimulatedWeld, true_verdict: str
) -> Counter:
    is_passed = compute_verdict(predictions) == "ok"
    counts = Counter({f"{true_verdict} welds": 1, f"{true_verdict} welds passed": is_passed})
    depth_ratios = weld.scene.trajectory.depth_ratio
    for label, prediction, depth_ratio in zip(weld.labels, predictions, depth_ratios, strict=True):
        if label == IDLE:
            continue
        counts.update(
            frames=1,
            correct=prediction.state == label,
            nearest_correct=prediction.nearest_class == label,
            unknown=prediction.state == UNKNOWN,
        )
        if label == NOT_PENETRATED:
            counts.update(bad=1, bad_passed=prediction.state == PENETRATED)
        if prediction.state in (PENETRATED, NOT_PENETRATED):
            squared_error = (prediction.p_ok - (label == PENETRATED)) ** 2
            counts.update(known=1, squared_error=squared_error)
            if not 1 <= depth_ratio < 1 + HOLE_OPENING_RANGE:
                counts.update(unambiguous=1, unambiguous_squared_error=squared_error)
    return counts
