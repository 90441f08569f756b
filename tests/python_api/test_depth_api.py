"""`meltwatch.predict` and `meltwatch.solve`, with the bundled model."""

import csv

import numpy as np
import pytest
from typer.testing import CliRunner

import meltwatch
from meltwatch.cli.app import app

SETTINGS = {"fluence_j_cm2": 4.33, "frequency_mhz": 0.2, "speed_mm_s": 10}


@pytest.fixture(scope="module")
def depth_model():
    return meltwatch.DepthModel("wc")


@pytest.mark.parametrize(
    "settings",
    [
        {"speed_mm_s": [10, 20], "frequency_mhz": 0.2, "fluence_j_cm2": 4.33},
        [SETTINGS, SETTINGS | {"speed_mm_s": 20}],
        np.asfortranarray([[4.33, 0.2, 10], [4.33, 0.2, 20]]),
    ],
    ids=["columns", "rows", "array"],
)
def test_prediction_equals_command_output(tmp_path, settings):
    path = tmp_path / "settings.csv"
    path.write_text(",".join(SETTINGS) + "\n4.33,0.2,10\n4.33,0.2,20\n")
    output = CliRunner().invoke(app, ["depth", "predict", "wc", str(path)]).stdout
    rows = list(csv.DictReader(output.splitlines()))
    prediction = meltwatch.predict(settings, model="wc")
    assert prediction.depth.tolist() == [float(row["depth"]) for row in rows]
    assert prediction.high.tolist() == [float(row["depth_high"]) for row in rows]
    assert prediction.simulated


def test_extrapolated_settings_are_flagged(depth_model):
    settings = SETTINGS | {"speed_mm_s": [10, 1e6]}
    prediction = meltwatch.predict(settings, depth_model, extrapolate=True)
    assert prediction.extrapolated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (SETTINGS | {"speed_mm_s": [10, 1e6]}, "Row 1: speed_mm_s .* extrapolate=True"),
        (SETTINGS | {"speed_mm_s": np.nan}, "speed_mm_s is nan"),
        (SETTINGS | {"speed_mm_s": "fast"}, "must be numbers"),
        (SETTINGS | {"power": 1}, "no input 'power'"),
        ({"speed_mm_s": 10}, "also needs fluence_j_cm2"),
        ([[1, 2]], "last axis must be"),
    ],
)
def test_invalid_settings_are_named(depth_model, settings, message):
    with pytest.raises(meltwatch.InputError, match=message):
        meltwatch.predict(settings, depth_model)


def test_solution_has_the_target_depth(depth_model):
    solution = meltwatch.solve(10, depth_model)
    assert solution.feasible
    assert meltwatch.predict(solution.parameters, depth_model).depth == pytest.approx(10, abs=2)


def test_unreachable_depth_is_infeasible(depth_model):
    assert not meltwatch.solve(1e6, depth_model).feasible


@pytest.mark.parametrize("options", [{"depth": np.nan}, {"depth": 10, "tolerance": 0}])
def test_invalid_target_is_rejected(depth_model, options):
    with pytest.raises(meltwatch.InputError, match="above 0"):
        meltwatch.solve(model=depth_model, **options)
