"""`meltwatch evaluate`, with the brightness model on scripted datasets."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn import metrics

from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.datasets.welds.labels import LabelInterval, write_labels
from meltwatch.evaluation.dataset_evaluation import evaluate_model
from tests.evaluation.scripted_dataset import write_scripted_dataset
from tests.support.scripts import iter_script_images, record_script

MIXED_LABELS = list("G" * 40 + "B" * 40)
MIXED_NEAREST_CLASSES = list("G" * 39 + "B" + "B" * 18 + "GG" + "G" * 20)


@pytest.fixture
def mixed_evaluation(mixed_dataset, run_command):
    exit_status, output = run_command("evaluate", mixed_dataset.path, "--json")
    assert exit_status == 0, output
    return json.loads(output)


def test_accuracies_match_scikit_learn(mixed_evaluation):
    pairs = MIXED_LABELS, MIXED_NEAREST_CLASSES
    assert mixed_evaluation["frames"] == 80
    assert mixed_evaluation["accuracy"] == metrics.accuracy_score(*pairs)
    assert mixed_evaluation["balanced_accuracy"] == metrics.balanced_accuracy_score(*pairs)


def test_class_metrics_match_scikit_learn(mixed_evaluation):
    expected = metrics.precision_recall_fscore_support(
        MIXED_LABELS, MIXED_NEAREST_CLASSES, labels=["G"], average=None
    )
    actual = list(mixed_evaluation["classes"]["penetrated"].values())
    assert actual == pytest.approx(np.ravel(expected[:3]))


def test_frame_rates_use_the_published_state(mixed_evaluation):
    assert mixed_evaluation["false_ok_rate"] == 21 / 40
    assert mixed_evaluation["unknown_rate"] == 2 / 80


def test_unknown_frame_is_not_correct(mixed_evaluation):
    assert mixed_evaluation["correct_rate"] == (38 + 18) / 80
    assert mixed_evaluation["balanced_correct_rate"] == pytest.approx((38 / 40 + 18 / 40) / 2)


def test_weld_rates_compare_predicted_and_labelled_verdicts(mixed_evaluation):
    assert mixed_evaluation["rates"]["bad_welds_passed"]["value"] == 0.5
    assert mixed_evaluation["rates"]["good_welds_passed"]["value"] == 1


def test_assessment_warns_of_escapes(mixed_evaluation):
    assert mixed_evaluation["trust"].startswith("Do not rely on this model to catch bad welds")
    assert "and 1 of 2 bad welds" in mixed_evaluation["trust"]


@pytest.mark.parametrize(
    ("image_script", "label_script", "expected"),
    [
        pytest.param("G" * 20, "G" * 20, "not proven", id="few welds"),
        pytest.param("U" * 20, "G" * 20, "not ready", id="no good weld passes"),
        pytest.param("G" * 30, "I" * 10 + "G" * 20, "laser is off", id="idle frames pass"),
    ],
)
def test_assessment_names_the_deficiency(tmp_path, model, image_script, label_script, expected):
    welds = {"good": (image_script, label_script), "bad": ("B" * 20, "B" * 20)}
    dataset = write_scripted_dataset(tmp_path / "dataset", welds)
    assert expected in evaluate_model(dataset, model).trust


def test_assessment_detects_training_weld_by_fingerprint(mixed_dataset, model):
    training_welds = {mixed_dataset.welds[0].fingerprint: "another name"}
    provenance = model.card.provenance.model_copy(update={"welds": training_welds})
    trained_model = replace(model, card=model.card.model_copy(update={"provenance": provenance}))
    assert "was trained on 1 of these 3 welds" in evaluate_model(mixed_dataset, trained_model).trust


@pytest.mark.parametrize("pre_roll_labels", [[], [LabelInterval(0, 19, "not_penetrated")]])
def test_pre_roll_is_excluded_from_both_verdicts(tmp_path, model, pre_roll_labels):
    directory = tmp_path / "dataset"
    record_script(directory / "weld", "B" * 20 + "G" * 30, weld={"first_frame": 20})
    intervals = [*pre_roll_labels, LabelInterval(20, 49, "penetrated")]
    write_labels(directory / "labels.csv", {"weld": intervals})
    (weld,) = evaluate_model(open_dataset(directory), model).welds
    assert (weld.verdict, weld.labelled_verdict) == ("ok", "ok")


def test_label_that_is_no_model_class_counts_as_bad(mixed_dataset, model):
    weld = replace(mixed_dataset.welds[0], intervals=[LabelInterval(0, 19, "shallow")])
    evaluation = evaluate_model(replace(mixed_dataset, welds=[weld]), model)
    assert (evaluation.false_ok_rate, evaluation.accuracy) == (1, 0)
    assert "no class shallow" in evaluation.notes[0]


def test_sparse_labels_give_no_labelled_verdict(tmp_path, model):
    script = "I" * 30 + "G" * 90
    dataset = write_scripted_dataset(tmp_path / "dataset", {"weld": (script, script)})
    intervals = [LabelInterval(5, 25, "idle"), LabelInterval(50, 70, "penetrated")]
    sparse_dataset = replace(dataset, welds=[replace(dataset.welds[0], intervals=intervals)])
    (weld,) = evaluate_model(sparse_dataset, model).welds
    assert (weld.verdict, weld.labelled_verdict, weld.frames) == ("ok", None, 21)


@pytest.mark.parametrize("arguments", [("evaluate", "dataset"), ("analyze", "dataset/weld")])
def test_output_includes_recording_notes(tmp_path, monkeypatch, run_command, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dataset/weld").mkdir(parents=True)
    for number, pixels in iter_script_images("G" * 20):
        cv2.imwrite(f"dataset/weld/frame_{number - 5}.png", pixels)
    write_labels(tmp_path / "dataset/labels.csv", {"weld": [LabelInterval(0, 19, "penetrated")]})
    assert "is read as a minus sign" in run_command(*arguments)[1]


def test_report_does_not_overwrite_another_file(mixed_dataset, run_command):
    labels_path = mixed_dataset.path / "labels.csv"
    exit_status, output = run_command("evaluate", mixed_dataset.path, "--report", labels_path)
    assert exit_status == 2
    assert "not an HTML file" in output
