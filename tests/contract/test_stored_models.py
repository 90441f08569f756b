"""Recordings and models that commit cbbbb65 wrote give the same verdicts and predictions."""

import csv
import io
import json

import pytest

from tests.contract.fixture_files import assert_contains, load_expected, run_command

ANALYSES = load_expected("analyses")
PREDICTIONS = load_expected("depths")
TOLERANCE = 2e-3  # ONNX Runtime's float32 results depend on the CPU.


def parse_columns(text):
    """Return the columns of a CSV text by name, with decimal numbers converted to float."""
    rows = list(csv.DictReader(io.StringIO(text)))
    return {
        name: [float(row[name]) if "." in row[name] else row[name] for row in rows]
        for name in rows[0]
    }


@pytest.fixture(scope="module", params=ANALYSES, ids=lambda case: case["recording"])
def analysis(request, released_directory, tmp_path_factory):
    """The actual and the expected results of `analyze` for one recording and model."""
    expected, table_path = request.param, tmp_path_factory.mktemp("analysis") / "states.csv"
    recording, model = (released_directory / expected[key] for key in ("recording", "model"))
    process = run_command("analyze", recording, "--model", model, "--json", "--frames", table_path)
    frames = parse_columns(table_path.read_text(encoding="utf-8"))
    return {"summary": json.loads(process.stdout), "frames": frames}, expected


@pytest.mark.parametrize("result", ["summary", "frames"])
def test_analysis_is_unchanged(analysis, result):
    actual, expected = analysis
    assert_contains(actual[result], expected[result], TOLERANCE)


@pytest.mark.parametrize("method", PREDICTIONS)
def test_depth_predictions_are_unchanged(released_directory, method):
    paths = released_directory / method, released_directory / "settings.csv"
    process = run_command("depth", "predict", *paths, "--extrapolate")
    assert_contains(parse_columns(process.stdout), PREDICTIONS[method], TOLERANCE)
