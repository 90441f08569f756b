import random
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from meltwatch.inspection.program import Program
from meltwatch.inspection.tracker import WeldEnded, WeldTracker
from tests.support.scripts import FPS, evaluate_script, iter_script_frames

FRAME_MS = 1000 // FPS
seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)
segments = st.tuples(
    st.text("BIUL", max_size=4), st.integers(1, 4), st.integers(0, 3) | st.integers(30, 90)
)
interiors = st.lists(segments, max_size=8).map(
    lambda parts: "".join(pattern * times + "G" * good for pattern, times, good in parts)
)
ends = st.sampled_from(["G" * 60, "G" * 20, "G", "B", "U"])
welds = st.tuples(ends, interiors, ends).map("".join)
idles = st.integers(0, 15).map(lambda count: "I" * count)
programs = st.fixed_dictionaries(
    {
        "max_run_ms": st.sampled_from([50, 30, 15, 0]),
        "max_share": st.sampled_from([0.125, 0.05]),
        "lead_in_ms": st.sampled_from([0, 30]),
        "lead_out_ms": st.sampled_from([0, 45]),
        "expected_length_ms": st.sampled_from([0, 0, 300]),
    }
)
changes = st.lists(
    st.tuples(st.integers(0, 999), st.integers(1, 12), st.sampled_from("BIUL")),
    min_size=1,
    max_size=3,
)


def trim_ramps(weld, program):
    lead_in, lead_out = (program[key] // FRAME_MS for key in ("lead_in_ms", "lead_out_ms"))
    return weld[lead_in : max(0, len(weld) - lead_out)].replace("I", "B").replace("L", "U")


def compute_reference_verdict(weld, program):
    """Return the verdict, by counting letters in the whole weld."""
    evaluated = trim_ramps(weld, program)
    runs = re.findall("[BU](?:G?[BU])*", evaluated)
    bad_runs = [re.sub("(?<=B)G(?=B)", "B", run).count("B") for run in runs]
    limit, max_permille = program["max_run_ms"] / FRAME_MS, round(program["max_share"] * 1000)
    if max_permille >= 50 and len(evaluated) * 0.15 >= 1:  # The allowance for short seams.
        max_permille = max(max_permille, 1000.001 / len(evaluated))
    bad, unseen = evaluated.count("B"), evaluated.count("U")
    if (
        max(bad_runs, default=0) > limit
        or 1000 * bad > max_permille * len(evaluated)
        or len(weld) * FRAME_MS < program["expected_length_ms"]
    ):
        return "not_ok"
    if (
        max(map(len, runs), default=0) > limit
        or 1000 * (bad + unseen) > max_permille * len(evaluated)
        or evaluated.count("G") < 10
    ):
        return "not_decidable"
    return "ok"


def overwrite_frames(weld, changes):
    """Overwrite intervals that lie between the weld's first and last frames."""
    interior = list(weld[1:-1])
    for index, count, letter in changes if interior else ():
        rows = slice(index % len(interior), index % len(interior) + count)
        interior[rows] = letter * len(interior[rows])
    return weld[0] + "".join(interior) + weld[-1]


@seeded
@given(idles, welds, idles, programs)
def test_evaluator_matches_the_reference(before, weld, after, program):
    assert evaluate_script(before + weld + after, **program).verdict == compute_reference_verdict(
        weld, program
    )


@seeded
@given(welds, changes, programs)
def test_worse_frames_never_make_a_weld_ok(weld, changes, program):
    if evaluate_script(weld, **program).verdict != "ok":
        assert evaluate_script(overwrite_frames(weld, changes), **program).verdict != "ok"


@seeded
@example("G" * 60 + ("B" + "G" * 7) * 10, random.Random(0), 1, {"max_share": 0.05})
@given(welds, st.randoms(use_true_random=True), st.sampled_from([0.5, 1]), programs)
def test_turning_bad_frames_unknown_never_gives_ok(weld, rng, probability, program):
    hidden = "".join("U" if old == "B" and rng.random() < probability else old for old in weld)
    if evaluate_script(weld, **program).verdict != "ok":
        assert evaluate_script(hidden, **program).verdict != "ok"


@seeded
@given(welds, changes, programs)
def test_with_no_signal_only_a_weld_that_is_ok_as_a_whole_passes(weld, changes, program):
    weld = overwrite_frames(weld, changes)
    program |= {"expected_length_ms": len(weld) * FRAME_MS}
    tracker = WeldTracker(FPS, Program(**program))
    events = [
        event
        for frame in iter_script_frames(f"I{weld}{'I' * 30}")
        for event in tracker.add_frame(*frame)
    ]
    if any(event.result.verdict == "ok" for event in events if isinstance(event, WeldEnded)):
        assert compute_reference_verdict(weld, program) == "ok"
