import json
import re
import shutil

import numpy as np
import pytest

from meltwatch.core.errors import InputError
from meltwatch.models.depth.model import DepthModel
from meltwatch.models.depth.solver import compute_depth_map, solve_settings
from meltwatch.models.directory import BUNDLED_DIRECTORY


@pytest.fixture(scope="module")
def wc_model():
    return DepthModel("wc")


def test_bundled_model_is_marked_simulated(wc_model):
    assert wc_model.card.simulated


def test_bundled_model_approximates_published_grooves(wc_model):
    depth = wc_model.predict_intervals(
        np.array([[0.98, 0.025, 100], [4.33, 0.2, 10], [4.2, 0.3, 10]])
    ).depth
    assert depth == pytest.approx([0.06, 21.211, 30.575], rel=0.06)


def test_extreme_settings_have_finite_ordered_intervals(wc_model):
    values = [-1e308, -1, 0, 1e-320, 1, 1e308]
    depth, low, high = wc_model.predict_intervals(
        np.stack(np.meshgrid(*[values] * 3), -1).reshape(-1, 3)
    )
    assert np.isfinite(high).all()
    assert ((low >= 0) & (low <= depth) & (depth <= high)).all()


@pytest.mark.parametrize(
    ("name", "corrupt_content", "message"),
    [
        ("depth.onnx", lambda data: data[:-9], "truncated"),
        ("card.json", lambda data: data.replace(b'"version":2', b'"version":3'), "version 3"),
        (
            "card.json",
            lambda data: data.replace(b'"depths":[', b'"depths":[1,'),
            "settings must have shape",
        ),
    ],
)
def test_corrupt_or_newer_model_is_rejected(tmp_path, name, corrupt_content, message):
    directory = shutil.copytree(BUNDLED_DIRECTORY / "wc", tmp_path / "copy")
    (directory / name).write_bytes(corrupt_content((directory / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        DepthModel(directory)


def test_version_1_model_has_refit_warning(tmp_path):
    path = shutil.copytree(BUNDLED_DIRECTORY / "wc", tmp_path / "copy") / "card.json"
    card = json.loads(path.read_bytes())
    del card["interval"]["widening"]
    path.write_text(json.dumps(card | {"version": 1}))
    (warning,) = DepthModel(path.parent).card.get_critical_warnings()
    assert "Fit it again" in warning


def test_local_wc_directory_overrides_bundled_model(tmp_path, monkeypatch):
    card = shutil.copytree(BUNDLED_DIRECTORY / "wc", tmp_path / "wc") / "card.json"
    card.write_bytes(card.read_bytes().replace(b'"simulated":true', b'"simulated":false'))
    monkeypatch.chdir(tmp_path)
    assert not DepthModel("wc").card.simulated


@pytest.mark.parametrize(
    ("depth", "tolerance", "fixed"),
    [
        (10, 2, {}),
        (25, 1.1, {}),
        (0.5, 0.03, {}),
        (3, 0.2, {"frequency_mhz": 0.1}),
        (5, 0.5, {"frequency_mhz": 0.2, "fluence_j_cm2": 3.14159}),
        (5, 0.5, {"speed_mm_s": 20}),
    ],
)
def test_solution_is_feasible_and_as_fast_as_grid_search(wc_model, depth, tolerance, fixed):
    solution = solve_settings(wc_model, depth, tolerance, fixed)
    assert solution.reason is None
    assert fixed.items() <= solution.parameters.items()
    prediction = wc_model.predict_intervals(np.array([list(solution.parameters.values())]))
    assert (
        depth - tolerance
        <= prediction.low[0]
        == solution.low
        <= prediction.high[0]
        <= depth + tolerance
    )
    axes = [
        [fixed[entry.name]]
        if entry.name in fixed
        else np.linspace(entry.low, entry.high, grid_size)
        for entry, grid_size in zip(wc_model.card.inputs, (15, 15, 200), strict=True)
    ]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
    _, low, high = wc_model.predict_intervals(grid)
    is_feasible = (low >= depth - tolerance) & (high <= depth + tolerance)
    assert solution.parameters["speed_mm_s"] >= 0.999 * grid[is_feasible, 2].max()


def test_solver_minimizes_integer_passes():
    model = DepthModel("wc")
    fluence, *other_inputs = model.card.inputs
    passes = fluence.model_copy(update={"role": "passes", "low": 1, "high": 5})
    model.card = model.card.model_copy(update={"inputs": [passes, *other_inputs]})
    solution = solve_settings(model, 8, 1.5, {"speed_mm_s": 20})
    assert (solution.reason, solution.parameters["fluence_j_cm2"]) == (None, 2)


@pytest.mark.parametrize(
    ("depth", "tolerance", "reason"),
    [
        (100, 2, "too deep: .* 3[456]"),
        (1e15, 2, "too deep: .* 3[456]"),
        (0.001, 0.001, r"too shallow: .* 0\.0[56]"),
        (20, 0.1, r"needs a tolerance of ±0\.[6-9]"),
    ],
)
def test_solver_explains_infeasibility(wc_model, depth, tolerance, reason):
    assert re.search(reason, solve_settings(wc_model, depth, tolerance, {}).reason)


def test_depth_map_equals_single_prediction(wc_model):
    x, y, depth = compute_depth_map(
        wc_model, ("speed_mm_s", "fluence_j_cm2"), {"frequency_mhz": 0.1}
    )
    assert depth[3, 17] == wc_model.predict_intervals(np.array([[y[3], 0.1, x[17]]])).depth[0]
