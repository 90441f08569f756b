"""Classification metrics, and rates with confidence intervals. The field names are public."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from meltwatch.core.states import IDLE
from meltwatch.inspection.results import Verdict

BOOTSTRAP_SAMPLE_COUNT = 2000

type ConfusionMatrix = dict[str, dict[str, int]]
"""Frame counts by label, then by prediction. Cells with no frames are omitted."""
type WeldOutcome = Literal[
    "correct_accept", "correct_reject", "escape", "false_reject", "unverified"
]
"""A weld's verdict, compared with its labels. `unverified` means that the labels decide nothing."""


class Proportion(NamedTuple):
    """The number of events in one weld, out of its number of observations."""

    event_count: int
    total: int

    def compute_fraction(self) -> float | None:
        return self.event_count / self.total if self.total else None


class Rate(BaseModel):
    """`count` out of `total`, with the 95% interval `low` to `high`. No `value` if `total` is 0."""

    count: int
    total: int
    value: float | None = None
    low: float = 0.0
    high: float = 1.0


class ClassMetrics(BaseModel):
    """One class's metrics, by nearest class. A metric is None if its denominator is 0."""

    precision: float | None
    recall: float | None
    f1: float | None


class CalibrationBin(BaseModel):
    """One bin of a reliability diagram: the frames with a similar `p_ok`."""

    frames: int
    p_ok: float
    """The mean over the bin."""
    good_share: float
    """The fraction of the bin that is labelled with a good class."""


class WeldMetrics(BaseModel):
    """The metrics of one weld, over its labelled frames that are not labelled `idle`."""

    name: str
    frames: int
    accuracy: float | None
    correct_rate: float | None
    false_ok_rate: float | None
    unknown_rate: float | None
    verdict: Verdict
    reasons: list[str]
    """Why `verdict` is not `ok`."""
    labelled_verdict: Verdict | None
    """The verdict computed from the labels; None if too few are given and none of them is bad."""
    outcome: WeldOutcome
    copies: list[str]
    """The names of the other recordings with the same frames, which are not counted again."""
    trained_on: bool
    """Whether the weld is in the model's training data."""


def get_weld_outcome(verdict: Verdict, labelled_verdict: Verdict | None) -> WeldOutcome:
    if labelled_verdict is None:
        return "unverified"
    if labelled_verdict == "ok":
        return "correct_accept" if verdict == "ok" else "false_reject"
    return "escape" if verdict == "ok" else "correct_reject"


def estimate_rate(weld_proportions: Sequence[Proportion]) -> Rate:
    """Pool one proportion for each weld, and estimate a 95% interval.

    The frames of one weld are strongly correlated, so the interval is a Bayesian bootstrap over
    welds. It adds one pseudo-weld of average size, with no events for the lower bound and only
    events for the upper bound. A few error-free welds therefore give a wide interval, and one
    observation for each weld gives the Clopper-Pearson interval.
    """
    observed = [proportion for proportion in weld_proportions if proportion.total]
    if not observed:
        return Rate(count=0, total=0)
    event_counts, totals = np.array(observed).T
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(BOOTSTRAP_SAMPLE_COUNT, len(totals)))
    pseudo_weld_sizes = rng.exponential(size=BOOTSTRAP_SAMPLE_COUNT) * totals.mean()
    numerators, denominators = weights @ event_counts, weights @ totals + pseudo_weld_sizes
    value = float(event_counts.sum() / totals.sum())
    return Rate(
        count=int(event_counts.sum()),
        total=int(totals.sum()),
        value=value,
        low=min(value, float(np.quantile(numerators / denominators, 0.025))),
        high=max(value, float(np.quantile((numerators + pseudo_weld_sizes) / denominators, 0.975))),
    )


def build_confusion_matrix(cells: Iterable[tuple[str, str, int]]) -> ConfusionMatrix:
    """Sum `(label, prediction, frame count)` triples into a matrix with sorted keys."""
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for label, prediction, frame_count in sorted(cells):
        matrix[label][prediction] += frame_count
    return {label: dict(row) for label, row in matrix.items()}


def compute_class_metrics(class_name: str, confusion: ConfusionMatrix) -> ClassMetrics:
    class_row = confusion.get(class_name, {})
    true_positive_count = class_row.get(class_name, 0)
    labelled_count = sum(class_row.values())
    predicted_count = sum(row.get(class_name, 0) for row in confusion.values())
    return ClassMetrics(
        precision=true_positive_count / predicted_count if predicted_count else None,
        recall=true_positive_count / labelled_count if labelled_count else None,
        f1=2 * true_positive_count / (labelled_count + predicted_count) if labelled_count else None,
    )


def compute_mean_recall(confusion: ConfusionMatrix) -> float | None:
    """Return the fraction of frames on the diagonal, averaged over the labels other than `idle`."""
    recalls = [
        row.get(label, 0) / sum(row.values()) for label, row in confusion.items() if label != IDLE
    ]
    return fmean(recalls) if recalls else None


def format_percent(fraction: float | None) -> str:
    """Format `fraction` with one decimal. Only exactly 0 and 1 are shown as 0.0% and 100.0%."""
    if fraction is None:
        return "unknown"
    if 0 < fraction < 0.0005:
        return "under 0.1%"
    if 0.9995 <= fraction < 1:
        return "over 99.9%"
    return f"{fraction:.1%}"
