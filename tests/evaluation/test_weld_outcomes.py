"""How `meltwatch evaluate` counts welds: escapes, false rejects, sparse labels and copies."""

import json
import shutil
from dataclasses import replace

import pytest

from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.datasets.welds.labels import LabelInterval, write_labels
from meltwatch.evaluation.dataset_evaluation import evaluate_model
from meltwatch.inspection.program import Program
from tests.evaluation.scripted_dataset import write_scripted_dataset
from tests.support.scripts import record_script

CUT_TEST = LabelInterval(50, 53, "not_penetrated")
ALL_GOOD = LabelInterval(0, 99, "penetrated")


@pytest.fixture
def dataset_path(tmp_path):
    return tmp_path / "dataset"


def evaluate_labels(dataset_path, model, labels, program=None):
    write_labels(dataset_path / "labels.csv", labels)
    return evaluate_model(open_dataset(dataset_path), model, program=program)


@pytest.mark.parametrize(
    ("image_script", "intervals", "expected"),
    [
        pytest.param("G" * 100, [CUT_TEST], "escape", id="bad cut test"),
        pytest.param("B" * 100, [CUT_TEST], "correct_reject", id="bad cut test, rejected"),
        pytest.param("G" * 50 + "LLLL" + "G" * 46, [CUT_TEST], "escape", id="on lost frames"),
        pytest.param("G" * 100, [replace(CUT_TEST, label="penetrated")], "unverified", id="good"),
        pytest.param("G" * 100, [replace(ALL_GOOD, label="idle")], "escape", id="no beam"),
        pytest.param("G" * 100, [ALL_GOOD], "correct_accept", id="good throughout"),
        pytest.param("G" * 40 + "L" * 20 + "G" * 40, [ALL_GOOD], "false_reject", id="lost frames"),
        pytest.param("G" * 8, [replace(ALL_GOOD, end=7)], "false_reject", id="under min_frames"),
    ],
)
def test_weld_outcome(dataset_path, model, image_script, intervals, expected):
    record_script(dataset_path / "weld", image_script)
    (weld,) = evaluate_labels(dataset_path, model, {"weld": intervals}).welds
    assert weld.outcome == expected


def test_bad_label_in_lead_in_is_no_escape(dataset_path, model):
    record_script(dataset_path / "weld", "G" * 100)
    labels = {"weld": [replace(CUT_TEST, start=0, end=3)]}
    (weld,) = evaluate_labels(dataset_path, model, labels, Program(lead_in_ms=20)).welds
    assert weld.outcome == "unverified"


def test_unverified_weld_has_a_note(dataset_path, model):
    record_script(dataset_path / "weld", "G" * 100)
    evaluation = evaluate_labels(dataset_path, model, {"weld": [replace(ALL_GOOD, end=3)]})
    assert "neither good nor bad: 1 of 1 welds" in evaluation.notes[0]


def test_copies_count_once_with_the_bad_label(dataset_path, model):
    shutil.copytree(record_script(dataset_path / "a", "G" * 100), dataset_path / "b")
    labels = {"a": [replace(ALL_GOOD, end=59)], "b": [CUT_TEST]}
    evaluation = evaluate_labels(dataset_path, model, labels)
    (weld,) = evaluation.welds
    assert (weld.name, weld.copies, weld.outcome) == ("a", ["b"], "escape")
    assert evaluation.frames == 60
    assert evaluation.rates["bad_welds_passed"].total == 1


def test_different_welds_with_one_fingerprint_are_both_counted(mixed_dataset, model):
    welds = [replace(weld, fingerprint="equal") for weld in mixed_dataset.welds]
    assert len(evaluate_model(replace(mixed_dataset, welds=welds), model).welds) == 3


def test_text_output_names_escapes_and_false_rejects(dataset_path, run_command):
    welds = {"passed": ("G" * 20, "B" * 20), "rejected": ("B" * 20, "G" * 20)}
    write_scripted_dataset(dataset_path, welds)
    output = run_command("evaluate", dataset_path)[1]
    assert "Escapes: 1\n  passed: ok." in output
    assert "False rejects: 1\n  rejected: not_ok." in output


@pytest.mark.parametrize(("program", "expected"), [("default", "ok"), ("strict", "not_ok")])
def test_program_applies_to_both_verdicts(dataset_path, tmp_path, run_command, program, expected):
    script = "G" * 50 + "BBB" + "G" * 50
    write_scripted_dataset(dataset_path, {"weld": (script, script)})
    config_path = tmp_path / "station.toml"
    config_path.write_text("[programs.strict]\nmax_run_ms = 10")
    options = "--config", config_path, "--program", program, "--json"
    (weld,) = json.loads(run_command("evaluate", dataset_path, *options)[1])["welds"]
    assert (weld["verdict"], weld["labelled_verdict"]) == (expected, expected)
