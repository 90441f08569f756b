import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from meltwatch.core.errors import InputError
from meltwatch.evaluation.dataset_evaluation import evaluate_model
from meltwatch.evaluation.report import projection
from meltwatch.evaluation.report.model_report import write_model_report
from meltwatch.evaluation.training_history import (
    TrainingHistory,
    read_training_history,
    write_training_history,
)
from tests.evaluation.scripted_dataset import HTML_WELD_NAME


@pytest.mark.parametrize("has_welds", [True, False])
def test_report_without_labels_states_unknown_accuracy(
    tmp_path, monkeypatch, mixed_dataset, model, has_welds
):
    monkeypatch.setattr(projection, "find_spec", lambda _: None)
    unlabelled_welds = [replace(weld, intervals=[]) for weld in mixed_dataset.welds]
    dataset = replace(mixed_dataset, welds=unlabelled_welds)
    report_path = tmp_path / "report.html"
    write_model_report(report_path, model, evaluate_model(dataset, model) if has_welds else None)
    html = report_path.read_text()
    assert "accuracy is unknown" in html
    assert ("Embedding map (PCA)" in html) == has_welds


def test_newer_history_version_is_rejected(model):
    (model.directory / "training.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="version"):
        read_training_history(model.directory)


def test_report_renders_offline_and_escapes_user_text(tmp_path, mixed_dataset, model, run_command):
    history = TrainingHistory(curves={HTML_WELD_NAME: [2, 1]}, accuracy_by_labels={2: 0.6, 20: 0.9})
    write_training_history(model.directory, history)
    report_path = tmp_path / "report.html"
    assert run_command("evaluate", mixed_dataset.path, "--report", report_path)[0] == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors, request_urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda entry: entry.type == "error" and errors.append(entry.text))
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto(report_path.as_uri())
        expect(page.locator(".chart .scatterlayer")).to_have_count(4, timeout=30_000)
        assert page.locator("p").first.inner_text().startswith("Do not rely")
        assert "Embedding map (UMAP)" in page.locator("h2").all_inner_texts()
        assert HTML_WELD_NAME in page.locator(".gtitle").all_text_contents()
        assert HTML_WELD_NAME in page.locator("td").all_inner_texts()
    assert errors == []
    assert request_urls == [report_path.as_uri()]
