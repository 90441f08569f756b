import pytest
from scipy.stats import binomtest

from meltwatch.evaluation.metrics import Proportion, Rate, estimate_rate, format_percent


@pytest.mark.parametrize(("event_count", "weld_count"), [(0, 3), (4, 20), (200, 200)])
def test_one_observation_per_weld_gives_clopper_pearson_interval(event_count, weld_count):
    rate = estimate_rate([Proportion(int(index < event_count), 1) for index in range(weld_count)])
    expected = binomtest(event_count, weld_count).proportion_ci()
    assert (rate.low, rate.high) == pytest.approx(expected, abs=0.025)


def test_many_frames_of_few_welds_give_a_wide_interval():
    assert estimate_rate([Proportion(0, 100_000)] * 3).high > 0.5


def test_rate_without_observations_has_no_value():
    expected = Rate(count=0, total=0, value=None, low=0, high=1)
    assert estimate_rate([Proportion(0, 0)]) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(None, "unknown"), (0, "0.0%"), (1e-5, "under 0.1%"), (0.99999, "over 99.9%"), (1, "100.0%")],
)
def test_percentage_is_not_rounded_to_0_or_100(fraction, expected):
    assert format_percent(fraction) == expected
