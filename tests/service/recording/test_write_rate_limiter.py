import pytest

from meltwatch.service.recording.manager import RATE_LIMIT_THRESHOLD_BYTES, WriteRateLimiter

START_TIMES_S = list(range(0, 150, 3))


@pytest.mark.parametrize(
    ("enabled", "written_bytes", "signalled", "expected_times_s"),
    [
        pytest.param(True, RATE_LIMIT_THRESHOLD_BYTES + 1, False, [0, 60, 120], id="throttled"),
        pytest.param(True, RATE_LIMIT_THRESHOLD_BYTES + 1, True, START_TIMES_S, id="signalled"),
        pytest.param(True, RATE_LIMIT_THRESHOLD_BYTES, False, START_TIMES_S, id="at threshold"),
        pytest.param(False, 1000 * RATE_LIMIT_THRESHOLD_BYTES, False, START_TIMES_S, id="disabled"),
    ],
)
def test_only_unsignalled_welds_are_throttled(enabled, written_bytes, signalled, expected_times_s):
    limiter = WriteRateLimiter(enabled, written_bytes)
    admitted_times_s = [now_s for now_s in START_TIMES_S if limiter.admit_weld(signalled, now_s)]
    assert admitted_times_s == expected_times_s
