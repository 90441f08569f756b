"""`meltwatch analyze --part-type`, and the replay of a recorded part."""

import asyncio
import json

import pytest
from pydantic_core import to_jsonable_python

from meltwatch.service.recording.weld_metadata import create_recorded_weld
from tests.support.brightness_model import write_brightness_model
from tests.support.fake_pipeline import run_scripted_station
from tests.support.parts import (
    FAULTY_LONG_SEAM,
    PART_TYPES,
    PROGRAMS,
    create_part_script,
    weld_part,
)
from tests.support.scripts import record_script

CONFIG = """
part_types.tab.seams = ["long", "short", "long"]
programs.long.expected_length_ms = 110
[programs.short]
min_frames = 5
"""
SHORT_LENGTH = "expected_length_ms = 35\n"


@pytest.fixture
def analyze_part(tmp_path, run_command):
    def run_analyze(script, *options, config=CONFIG + SHORT_LENGTH):
        (tmp_path / "station.toml").write_text(config)
        recording = record_script(tmp_path / "part", script)
        return run_command("analyze", recording, "--config", tmp_path / "station.toml", *options)

    return run_analyze


def test_json_has_the_verdict_of_each_seam(analyze_part):
    _, output = analyze_part(create_part_script("tab", {2: ""}), "--part-type", "tab", "--json")
    seams = json.loads(output)["part"]["seams"]
    assert [(seam["index"], seam["program"], seam["verdict"]) for seam in seams] == [
        (1, "long", "ok"),
        (2, "short", "not_ok"),
        (3, "long", "ok"),
    ]


def test_seam_is_classified_by_the_model_of_its_program(analyze_part, tmp_path):
    prototypes = {
        "labels": ["not_penetrated", "penetrated"],
        "vectors": [[0.6, 0.6], [0.3, 0.3]],
        "limits": [0.15, 0.15],
        "temperature": 0.05,
    }
    write_brightness_model(tmp_path / "inverted", prototypes=prototypes)
    config = CONFIG + SHORT_LENGTH + 'model = "inverted"'
    _, output = analyze_part(create_part_script(), "--part-type", "tab", config=config)
    assert "Seam 1 (long) ok" in output
    assert "Seam 2 (short) not_ok" in output


@pytest.mark.parametrize(
    ("config", "options", "expected_message"),
    [
        (CONFIG, ["tab"], "seam 2 needs a checked length"),
        (CONFIG + "check_length = false", ["tab"], "seam 2 needs a checked length"),
        ('part_types.tab.seams = ["lap"]', ["tab"], "there is no [programs.lap]"),
        ("part_types.tab.seams = []", ["tab"], "part_types.tab.seams"),
        (CONFIG + SHORT_LENGTH, ["plate"], "no part type 'plate'. Choose from tab."),
        (CONFIG + SHORT_LENGTH, ["tab", "--split"], "Remove --program, --split"),
    ],
)
def test_invalid_input_exits_2(analyze_part, config, options, expected_message):
    status, message = analyze_part("IGI", "--part-type", *options, config=config)
    assert status == 2
    assert expected_message in message


@pytest.mark.parametrize("replacement", [{}, {2: ""}, {3: FAULTY_LONG_SEAM}, {1: "GU" * 12}])
def test_replay_of_a_recorded_part_matches_live(run_command, tmp_path, model, replacement):
    script = create_part_script("tab", replacement)

    async def weld_live():
        settings = {"model": str(model.directory), "part_types": PART_TYPES}
        async with run_scripted_station(PROGRAMS, **settings) as pipeline:
            return await weld_part(pipeline, script)

    weld = asyncio.run(weld_live())
    metadata = create_recorded_weld(weld).model_dump(mode="json")
    recording = record_script(tmp_path / "part", "I" + script, metadata)
    _, output = run_command("analyze", recording, "--json")
    assert json.loads(output)["part"] == to_jsonable_python(weld.part)
