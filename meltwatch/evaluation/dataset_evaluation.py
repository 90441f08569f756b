"""Measures a penetration model on a labelled dataset."""

import heapq
from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel, Field, InstanceOf

from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.dataset import Dataset
from meltwatch.evaluation.assessment import assess_model
from meltwatch.evaluation.duplicates import DistinctWeld, merge_copies
from meltwatch.evaluation.metrics import (
    CalibrationBin,
    ClassMetrics,
    ConfusionMatrix,
    Proportion,
    Rate,
    WeldMetrics,
    build_confusion_matrix,
    compute_class_metrics,
    compute_mean_recall,
    estimate_rate,
    get_weld_outcome,
)
from meltwatch.evaluation.weld_scoring import ExampleFrame, FrameOutcome, WeldScore, score_weld
from meltwatch.inspection.program import Program
from meltwatch.inspection.results import Verdict
from meltwatch.models.penetration.bundle import ModelBundle
from meltwatch.models.penetration.card import ModelCard, NetworkName
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.session import Provider

MAX_SAMPLED_FRAMES = 400
MAX_WORST_FRAMES = 10


class Evaluation(BaseModel):
    """The output of `meltwatch evaluate --json`. The field names are public.

    Frame-level metrics cover the labelled frames that are not labelled `idle`. A metric is None
    if there is no frame to measure it on.
    """

    dataset: str
    model: str
    """The model's identity."""
    network: NetworkName
    simulated: bool
    """Whether the dataset or the model's training data is simulated."""
    trust: str
    """A plain-language assessment of whether the model is fit for production."""
    frames: int
    accuracy: float | None
    """By nearest class, even for a frame whose state is `unknown`."""
    balanced_accuracy: float | None
    correct_rate: float | None
    """The fraction of frames whose state equals their label, so an `unknown` one is incorrect."""
    balanced_correct_rate: float | None
    false_ok_rate: float | None
    """The fraction of bad frames whose state is a good class."""
    unknown_rate: float | None
    rates: dict[str, Rate]
    """The frame-level and weld-level rates, with their confidence intervals."""
    confusion: ConfusionMatrix
    """Frame counts by label, then by nearest class."""
    served: ConfusionMatrix
    """Frame counts by label, `idle` included, then by the state that a station would publish."""
    classes: dict[str, ClassMetrics]
    calibration: list[CalibrationBin]
    welds: list[WeldMetrics]
    """One entry for each distinct weld."""
    program: Program | None
    """The limits of every weld; None if each recording's own limits applied."""
    notes: list[str]
    sampled_frames: list[InstanceOf[ExampleFrame]] = Field(exclude=True, repr=False)
    worst_frames: list[InstanceOf[ExampleFrame]] = Field(exclude=True, repr=False)


def evaluate_model(
    dataset: Dataset,
    model: ModelBundle,
    network: NetworkName = "small",
    provider: Provider = "auto",
    fps: float | None = None,
    program: Program | None = None,
) -> Evaluation:
    """Classify every frame of `dataset` as a station would, and compare with the labels.

    Args:
        dataset: Its labels may cover only a few frames, or none.
        fps: The camera's frame rate, for recordings without timestamps. None selects the rate
            on the model's card.
        program: The limits. None selects each recording's program, or else the default limits.
    """
    card = model.card
    model.check_frame_size(dataset.width, dataset.height, str(dataset.path))
    classifier = FrameClassifier(model, network, provider)
    distinct_welds = merge_copies(dataset.welds, card.ok_classes)
    scores, worst_frames = _score_welds(distinct_welds, classifier, fps, program)
    proportions = [score.compute_frame_proportions(card.ok_classes) for score in scores]
    welds = [
        _create_weld_metrics(score, weld_proportions, distinct.copy_names, card)
        for score, weld_proportions, distinct in zip(
            scores, proportions, distinct_welds, strict=True
        )
    ]
    rates = {name: estimate_rate([weld[name] for weld in proportions]) for name in proportions[0]}
    rates["bad_welds_passed"] = _estimate_pass_rate(scores, labelled_verdict="not_ok")
    rates["good_welds_passed"] = _estimate_pass_rate(scores, labelled_verdict="ok")
    outcome_counts = sum((score.outcome_counts for score in scores), Counter[FrameOutcome]())
    confusion = build_confusion_matrix(
        (outcome.label, outcome.nearest_class, frame_count)
        for outcome, frame_count in outcome_counts.items()
        if outcome.label != IDLE
    )
    class_metrics = {
        name: compute_class_metrics(name, confusion) for name in sorted({*card.classes, *confusion})
    }
    served = build_confusion_matrix(
        (outcome.label, outcome.state, frame_count)
        for outcome, frame_count in outcome_counts.items()
    )
    return Evaluation(
        dataset=dataset.path.absolute().name,
        model=model.identity,
        network=network,
        simulated=card.simulated or dataset.simulated,
        trust=assess_model(rates, welds, card.simulated, dataset.simulated),
        frames=rates["accuracy"].total,
        accuracy=rates["accuracy"].value,
        balanced_accuracy=compute_mean_recall(confusion),
        correct_rate=rates["correct_rate"].value,
        balanced_correct_rate=compute_mean_recall(served),
        false_ok_rate=rates["false_ok_rate"].value,
        unknown_rate=rates["unknown_rate"].value,
        rates=rates,
        confusion=confusion,
        served=served,
        classes=class_metrics,
        calibration=list(_merge_calibration_bins(scores)),
        welds=welds,
        program=program,
        notes=[*_iter_weld_notes(welds), *_iter_notes(dataset, card, scores)],
        sampled_frames=[frame for score in scores for frame in score.sampled_frames],
        worst_frames=worst_frames,
    )


def _score_welds(
    welds: list[DistinctWeld],
    classifier: FrameClassifier,
    fps: float | None,
    program: Program | None,
) -> tuple[list[WeldScore], list[ExampleFrame]]:
    """Return each weld's score, and the dataset's most severe errors.

    At most MAX_SAMPLED_FRAMES + MAX_WORST_FRAMES images are kept, whatever the number of welds.
    """
    card, weld_count = classifier.model.card, len(welds)
    scores: list[WeldScore] = []
    worst_frames: list[ExampleFrame] = []
    for index, (weld, _) in enumerate(welds):
        sample_start = MAX_SAMPLED_FRAMES * index // weld_count
        sample_end = MAX_SAMPLED_FRAMES * (index + 1) // weld_count
        with weld.open_recording(fps, card.fps, card.bit_depth) as recording:
            score = score_weld(weld, recording, classifier, sample_end - sample_start, program)
        worst_frames = heapq.nlargest(MAX_WORST_FRAMES, worst_frames + score.worst_frames)
        score.worst_frames.clear()
        scores.append(score)
    return scores, worst_frames


def _estimate_pass_rate(scores: list[WeldScore], labelled_verdict: Verdict) -> Rate:
    """Return the rate of predicted `ok` verdicts among the welds with `labelled_verdict`."""
    return estimate_rate(
        [
            Proportion(int(score.predicted_verdict == "ok"), 1)
            for score in scores
            if score.labelled_verdict == labelled_verdict
        ]
    )


def _create_weld_metrics(
    score: WeldScore, proportions: dict[str, Proportion], copy_names: list[str], card: ModelCard
) -> WeldMetrics:
    return WeldMetrics(
        name=score.weld.name,
        frames=proportions["accuracy"].total,
        accuracy=proportions["accuracy"].compute_fraction(),
        correct_rate=proportions["correct_rate"].compute_fraction(),
        false_ok_rate=proportions["false_ok_rate"].compute_fraction(),
        unknown_rate=proportions["unknown_rate"].compute_fraction(),
        verdict=score.predicted_verdict,
        reasons=list(score.reasons),
        labelled_verdict=score.labelled_verdict,
        outcome=get_weld_outcome(score.predicted_verdict, score.labelled_verdict),
        copies=copy_names,
        trained_on=score.weld.fingerprint in card.provenance.welds,
    )


def _merge_calibration_bins(scores: list[WeldScore]) -> Iterator[CalibrationBin]:
    weld_bins = [score.calibration_bins for score in scores]
    for bin_index in sorted({index for bins in weld_bins for index in bins}):
        weld_totals = [bins[bin_index] for bins in weld_bins if bin_index in bins]
        frame_count = sum(totals.frame_count for totals in weld_totals)
        yield CalibrationBin(
            frames=frame_count,
            p_ok=sum(totals.p_ok_sum for totals in weld_totals) / frame_count,
            good_share=sum(totals.good_label_count for totals in weld_totals) / frame_count,
        )


def _iter_weld_notes(welds: list[WeldMetrics]) -> Iterator[str]:
    """Account for the recordings that the weld-level rates do not include."""
    if unverified_count := sum(weld.outcome == "unverified" for weld in welds):
        yield (
            f"Counted as neither good nor bad: {unverified_count} of {len(welds)} welds, with no "
            "bad label and too few good ones. Label a good weld from start to end."
        )
    for weld in welds:
        if weld.copies:
            yield f"Counted once, as copies of one weld: {', '.join([weld.name, *weld.copies])}."


def _iter_notes(dataset: Dataset, card: ModelCard, scores: list[WeldScore]) -> Iterator[str]:
    if unknown_labels := sorted(set(dataset.classes) - set(card.classes)):
        yield (
            f"The model has no class {', '.join(unknown_labels)}; its classes are "
            f"{', '.join(card.classes)}. Frames with such a label count as bad."
        )
    if untested_classes := sorted(set(card.classes) - set(dataset.classes)):
        yield (
            f"No frame is labelled {', '.join(untested_classes)}, so the accuracy on such frames "
            "was not measured."
        )
    for score in scores:
        yield from score.recording_notes
