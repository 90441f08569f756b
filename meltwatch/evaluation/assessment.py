"""Summarizes an evaluation in plain language: whether the model is fit for production."""

from meltwatch.evaluation.metrics import Rate, WeldMetrics, format_percent

UNKNOWN_ACCURACY_MESSAGE = (
    "This model's accuracy is unknown: there were no labelled welds to check it on. Do not rely "
    "on it before `meltwatch evaluate` has measured it on good and bad welds that it has not seen."
)
SIMULATED_MODEL_MESSAGE = "It was trained on simulated welds, and says nothing about real ones."
SIMULATED_DATASET_MESSAGE = "These welds are simulated, and say nothing about real ones."
MAX_FALSE_OK_RATE = 0.01
MAX_FALSE_OK_UPPER_BOUND = 0.05
"""The limit on the upper end of the false OK rate's 95% interval."""
MAX_FALSE_REJECT_RATE = 0.1


def assess_model(
    rates: dict[str, Rate],
    welds: list[WeldMetrics],
    is_model_simulated: bool,
    is_dataset_simulated: bool,
) -> str:
    """Return the `trust` text of an evaluation, which names the most serious deficiency."""
    assessment = _assess_rates(rates, [weld for weld in welds if weld.frames])
    if is_model_simulated:
        return f"{assessment} {SIMULATED_MODEL_MESSAGE}"
    if is_dataset_simulated:
        return f"{assessment} {SIMULATED_DATASET_MESSAGE}"
    return assessment


def _assess_rates(rates: dict[str, Rate], labelled_welds: list[WeldMetrics]) -> str:
    if not labelled_welds:
        return UNKNOWN_ACCURACY_MESSAGE
    weld_count = len(labelled_welds)
    false_ok, escapes = rates["false_ok_rate"], rates["bad_welds_passed"]
    if training_weld_count := sum(weld.trained_on for weld in labelled_welds):
        return (
            f"Do not trust these figures: the model was trained on {training_weld_count} of these "
            f"{weld_count} welds, so they are optimistic. Evaluate it on welds that it has not "
            "seen."
        )
    if false_ok.value is None:
        return "Do not rely on this model yet: no bad frame was among those that it was checked on."
    scope = f"on {weld_count} unseen {'weld' if weld_count == 1 else 'welds'}"
    false_ok_clause = f"{scope} it passed {format_percent(false_ok.value)} of the bad frames"
    if escapes.count:
        false_ok_clause += f" and {escapes.count} of {escapes.total} bad welds"
    if escapes.count or false_ok.value > MAX_FALSE_OK_RATE:
        return f"Do not rely on this model to catch bad welds: {false_ok_clause}."
    if (idle_ok_rate := rates["idle_ok_rate"].value) and idle_ok_rate > MAX_FALSE_OK_RATE:
        return (
            f"Do not rely on this model to notice that the laser is off: {scope} it passed "
            f"{format_percent(idle_ok_rate)} of the idle frames. Label more of those, and train "
            "it again."
        )
    if reject_clause := _describe_false_rejects(rates):
        return f"This model is not ready for a line: {false_ok_clause}, but {reject_clause}."
    upper_bound = format_percent(false_ok.high)
    if false_ok.high > MAX_FALSE_OK_UPPER_BOUND:
        return (
            f"This model is promising but not proven: {false_ok_clause}, yet with so few bad welds "
            f"the true rate could be as high as {upper_bound}. Check it on more of them."
        )
    return (
        f"This model can be trusted on welds like these: {false_ok_clause} (at most "
        f"{upper_bound}), and was right on {format_percent(rates['correct_rate'].value)} of all."
    )


def _describe_false_rejects(rates: dict[str, Rate]) -> str | None:
    """Return a clause if too much good material is rejected, which a low false OK rate hides."""
    false_alarm_rate = rates["false_alarm_rate"].value
    unknown_rate = rates["good_unknown_rate"].value
    good_welds_passed = rates["good_welds_passed"]
    if false_alarm_rate is None:
        return "it was not checked on any good frame"
    if false_alarm_rate > MAX_FALSE_REJECT_RATE:
        return f"it called {format_percent(false_alarm_rate)} of the good frames bad"
    if unknown_rate and unknown_rate > MAX_FALSE_REJECT_RATE:
        return f"it called {format_percent(unknown_rate)} of the good frames unknown"
    if good_welds_passed.count < (1 - MAX_FALSE_REJECT_RATE) * good_welds_passed.total:
        return f"only {good_welds_passed.count} of {good_welds_passed.total} good welds"
    return None
