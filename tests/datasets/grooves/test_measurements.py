import os
from pathlib import Path

import numpy as np
import pytest

from meltwatch.core.errors import InputError
from meltwatch.datasets.grooves.measurements import get_default_tolerance, read_grooves

HEADER = "fluence_j_cm2,frequency_mhz,speed_mm_s,depth_um"
ROWS = "1,0.025,10,0\n2,0.05,20,2.5\n3,0.1,40,3\n4,0.3,100,4\n4,0.3,100,4.2\n"
SETTINGS = [[1, 0.025, 10], [2, 0.05, 20], [3, 0.1, 40], [4, 0.3, 100], [4, 0.3, 100]]
MIXED_MATERIAL_ROWS = ROWS.replace("\n", ",WC\n") + "1,1,1,1,Cu\n"
SCALED_ROWS = "1000,25,0.01,0\n2000,50,0.02,2.5\n3000,100,0.04,3\n4000,300,.1,4\n4000,300,.1,4.2\n"


@pytest.fixture
def real_data_directory():
    if "MELTWATCH_DATA" not in os.environ:
        pytest.skip("MELTWATCH_DATA is not set")
    return Path(os.environ["MELTWATCH_DATA"], "depth")


@pytest.mark.parametrize(
    "header",
    [
        "Laser fluence [mJ/cm^2],Repetition rate (kHz),Scan speed (m/s),Groove depth (µm)",
        "FLUENCE_MJ_CM2,REP_RATE_KHZ,SPEED_M_S,DEPTH_UM",
        "fluence_m_j_cm2,Frequency (k Hz),Speed u (m/s),Depth (µ m)",
        "Fluence / mJ cm⁻²,PRF in kHz,v_scan / m s⁻¹,Mean depth / microns",
        "Fluence,Frequency,Speed,Depth\nmJ/cm²,[kHz],m/s,µm",
    ],
)
def test_units_are_converted(write_table, header):
    grooves = read_grooves(write_table(header, SCALED_ROWS))
    assert [entry.name for entry in grooves.inputs] == HEADER.split(",")[:3]
    assert grooves.settings.tolist() == SETTINGS
    assert (grooves.depths.tolist(), grooves.unit) == ([0, 2.5, 3, 4, 4.2], "µm")


def test_heading_without_unit_is_not_converted(write_table):
    frequency = read_grooves(write_table("fluence,frequency,speed,depth", SCALED_ROWS)).inputs[1]
    assert (frequency.name, frequency.unit, frequency.high) == ("frequency", "", 300)


def test_named_columns_keep_their_headings_and_units(write_table):
    path = write_table("passes,Pulse width (fs),Speed (m/min),h_mm", ROWS)
    directions = [
        ("PASSES", "increasing"),
        ("pulse width", "free"),
        ("Speed (m/min)", "decreasing"),
    ]
    grooves = read_grooves(path, "h_mm", directions)
    assert [(entry.name, entry.unit, entry.role) for entry in grooves.inputs] == [
        ("passes", "", "passes"),
        ("Pulse width (fs)", "fs", None),
        ("Speed (m/min)", "m/min", "speed"),
    ]
    assert grooves.settings.tolist() == SETTINGS


def test_default_tolerance_is_in_the_depth_unit(write_table):
    grooves = read_grooves(write_table(HEADER.replace("depth_um", "depth_mm"), ROWS))
    assert get_default_tolerance(grooves) == 0.002


def test_skipped_rows_are_reported_by_reason(write_table):
    invalid_rows = "1,1,1,\n1,1,1,\n1,1,1,n/a\n1,1,1,-2\n"
    rows = "".join(f"a,{row}\n" for row in (ROWS + invalid_rows).split()) + "Mean,2,0.1,50,3\n"
    grooves = read_grooves(write_table(f"id,{HEADER}", rows))
    assert grooves.row_numbers == [2, 3, 4, 5, 6]
    assert grooves.notes[:5] == [
        "Read 5 of 10 rows.",
        "Left out 2 rows where 'depth_um' is blank: rows 7-8.",
        "Left out 1 row where 'depth_um' is not a number: row 9.",
        "Left out 1 row where 'depth_um' is negative (depth is positive downwards): row 10.",
        "Left out 1 row where the values are summary statistics: row 11.",
    ]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (HEADER.replace("depth_um", "Depth of focus"), "ambiguous; it may be 'Depth of focus'"),
        (HEADER.replace("depth_um", "depth_sd_um"), "no depth column.*--target"),
        (HEADER + ",Depth 2 (um)", "'depth_um' or 'Depth 2"),
        (HEADER.replace("speed_mm_s", "speed (rpm)"), "'rpm' .* not a known unit"),
        (HEADER.replace("frequency_mhz", "frequency (x100 kHz)"), "ambiguous"),
        (HEADER.replace("frequency_mhz", "repetition"), "no frequency column"),
    ],
)
def test_ambiguous_or_missing_column_is_rejected(write_table, header, message):
    with pytest.raises(InputError, match=message):
        read_grooves(write_table(header, ROWS))


def test_derived_depth_columns_are_ignored(write_table):
    assert (
        read_grooves(write_table(HEADER + ",Depth SD,Predicted depth", ROWS)).target == "depth_um"
    )


def test_column_used_twice_is_rejected(write_table):
    with pytest.raises(InputError, match="used twice"):
        read_grooves(write_table(HEADER, ROWS), None, [("depth_um", "free")])


def test_too_few_settings_are_rejected_with_the_skipped_rows(write_table):
    with pytest.raises(InputError, match=r"0 different settings.*negative"):
        read_grooves(write_table(HEADER, "1,1,1,-1\n"))


def test_constant_depth_is_rejected(write_table):
    with pytest.raises(InputError, match="Every depth"):
        read_grooves(write_table(HEADER, "".join(f"{fluence},1,1,5\n" for fluence in range(5))))


def test_mixed_materials_are_rejected(write_table):
    with pytest.raises(InputError, match=r"WC, Cu.*--material"):
        read_grooves(write_table(HEADER + ",Material", MIXED_MATERIAL_ROWS))


def test_material_selects_its_rows(write_table):
    path = write_table(HEADER + ",Material", MIXED_MATERIAL_ROWS)
    assert read_grooves(path, material="wc").settings.tolist() == SETTINGS


@pytest.mark.parametrize("depth_heading", ["depth_um", "Depth (µm)"])
def test_named_column_in_gb18030_asks_for_utf_8(write_table, depth_heading):
    path = write_table(f"次数,frequency,speed,{depth_heading}", ROWS, "gb18030")
    with pytest.raises(InputError, match=r"[Ss]ave it as CSV UTF-8"):
        read_grooves(path, None, [("次数", "increasing")])


@pytest.mark.parametrize(("encoding", "expected"), [("gb18030", True), ("utf-8", False)])
def test_legacy_code_page_is_reported(write_table, encoding, expected):
    notes = read_grooves(write_table(f"{HEADER},次数", ROWS, encoding)).notes
    assert ("save it as CSV UTF-8" in notes[-1]) == expected


@pytest.mark.parametrize("directions", [[], [("Fluence", "increasing")]])
@pytest.mark.parametrize(
    "header",
    [
        "Fluence \\ Speed,10,20,40",
        ",10,20,40",
        "Fluence (J/cm²),10 mm/s,20 mm/s,40 mm/s",
        "Fluence,v=10,v=20,v=40",
        "Fluence,Depth at 10 mm/s,Depth at 20 mm/s,Depth at 40 mm/s",
        "Depth (µm)\nFluence,10,20,40",
        ",Speed (mm/s),,\nFluence,10,20,40",
        "Fluence,Depth (µm),,\n,10,20,40",
    ],
)
def test_matrix_layout_is_rejected(write_table, header, directions):
    with pytest.raises(InputError, match=r"is a matrix.*One row for each groove is needed"):
        read_grooves(write_table(header, ROWS), None, directions)


@pytest.mark.parametrize(
    "header", [f"{HEADER}\n,0.2,30,5", "Fluence,Depth 1,Depth 2,Depth 3", "y,x1,x2,x3"]
)
def test_missing_column_is_not_reported_as_matrix(write_table, header):
    with pytest.raises(InputError, match="no column 'power'"):
        read_grooves(write_table(header, ROWS), None, [("power", "increasing")])


def test_published_table_equals_its_cleaned_copy(real_data_directory):
    path = real_data_directory / "316l-tracks-as-saved.csv"
    directions = [("P_laser [W]", "increasing"), ("v_scan [mm/s]", "decreasing")]
    grooves = read_grooves(path, "Penetrationdepth d_w [um]", directions)
    directions = [("power_W", "increasing"), ("speed_mm_s", "decreasing")]
    clean = read_grooves(real_data_directory / "316l-tracks.csv", None, directions)
    assert np.array_equal(grooves.settings, clean.settings)
    assert np.array_equal(grooves.depths, clean.depths)


def test_real_table_skips_blanks_and_retains_zeros(real_data_directory):
    path, directions = (
        real_data_directory / "steel-copper-welds.csv",
        [("power", "increasing"), ("block", "free")],
    )
    grooves = read_grooves(
        path, "weld depth copper", [*directions, ("welding speed", "decreasing")]
    )
    assert (len(grooves.depths), np.sum(grooves.depths == 0)) == (300, 55)
    assert grooves.notes[1].startswith("Left out 60 rows")
