import csv
import io

import pytest
from typer.testing import CliRunner

from meltwatch.cli.app import app
from meltwatch.core.errors import InputError
from meltwatch.datasets.grooves.predictions import write_predictions
from meltwatch.models.depth.model import DepthModel

HEADER = "fluence_j_cm2,frequency_mhz,speed_mm_s"
ROWS_WITH_EXCESSIVE_SPEED = "4,0.1,50\n4,0.1,500\n"


@pytest.fixture(scope="module")
def model():
    return DepthModel("wc")


def predict_rows(model, path, extrapolate=False):
    output = io.StringIO()
    write_predictions(model, path, output, extrapolate=extrapolate)
    return list(csv.DictReader(io.StringIO(output.getvalue())))


def test_units_and_column_order_do_not_change_the_depth(model, write_table):
    (expected,) = predict_rows(model, write_table(HEADER, "4.33,0.025,10\n"))
    header = "Scan speed (m/s);Rep. rate (kHz);Fluence (J/cm²)"
    (row,) = predict_rows(model, write_table(header, "0,01;25;4,33\n"))
    assert row["depth"] == expected["depth"]
    assert float(row["depth_low"]) < float(row["depth"]) < float(row["depth_high"])


@pytest.mark.parametrize(
    ("column", "expected"), [("Note", "'=cmd()"), ("Depth_given", "3"), ("simulated", "true")]
)
def test_additional_output_columns(model, write_table, column, expected):
    (row,) = predict_rows(model, write_table(f"{HEADER},Note,Depth", "4,0.1,50,=cmd(),3\n"))
    assert row[column] == expected


def test_extrapolated_rows_are_flagged(model, write_table):
    rows = predict_rows(model, write_table(HEADER, ROWS_WITH_EXCESSIVE_SPEED), extrapolate=True)
    assert [row["extrapolated"] for row in rows] == ["false", "true"]


def test_legacy_code_page_produces_warning(model, write_table):
    path = write_table(f"{HEADER},note", "4,0.1,50,次数\n", "gb18030")
    (warning,) = write_predictions(model, path, io.StringIO(), extrapolate=False)
    assert "save it as CSV UTF-8" in warning


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (HEADER, ROWS_WITH_EXCESSIVE_SPEED, r"row 3: speed_mm_s is 500, .* 10 to 100 mm/s"),
        (HEADER, "4,0.1,nan\n", "row 2: 'speed_mm_s' is 'nan'"),
        (HEADER.replace("speed_mm_s", "speed"), "4,0.1,50\n", "'speed' has no unit"),
    ],
)
def test_invalid_settings_are_rejected(model, write_table, header, rows, message):
    with pytest.raises(InputError, match=message):
        predict_rows(model, write_table(header, rows))


def test_command_prints_utf_8_in_any_locale(write_table):
    path = write_table(f"{HEADER},note", "4,0.1,50,次数\n")
    result = CliRunner(charset="cp1252").invoke(app, ["depth", "predict", "wc", str(path)])
    assert "次数".encode() in result.stdout_bytes
