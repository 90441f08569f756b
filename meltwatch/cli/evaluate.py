"""`meltwatch evaluate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.cli.analyze import load_program
from meltwatch.cli.options import FpsOption, JsonOption, ModelOption, NetworkOption, ProviderOption
from meltwatch.core.errors import InputError

if TYPE_CHECKING:
    from meltwatch.evaluation.dataset_evaluation import Evaluation

commands = typer.Typer()
RATE_TITLES = {
    "false_ok_rate": "Bad frames shown as good",
    "bad_welds_passed": "Bad welds passed",
    "good_welds_passed": "Good welds passed",
    "unknown_rate": "Frames shown as unknown",
    "correct_rate": "Frames right",
    "accuracy": "Accuracy by nearest class",
}
OUTCOME_TITLES = {
    "escape": "Escapes",
    "false_reject": "False rejects",
    "unverified": "Too few labels to count",
}


@commands.command("evaluate")
def run_evaluate(
    dataset_path: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET", description="A directory of recordings, with labels.csv."
        ),
    ],
    model_path: ModelOption,
    as_json: JsonOption = False,
    report_path: Annotated[
        Path | None, typer.Option("--report", description="Write a report, as one HTML file.")
    ] = None,
    fps: FpsOption = None,
    config_path: Annotated[
        Path | None, typer.Option("--config", description="Take the limits from a station.toml.")
    ] = None,
    program_name: Annotated[
        str | None, typer.Option("--program", description="The program in --config to apply.")
    ] = None,
    network: NetworkOption = "small",
    provider: ProviderOption = "auto",
) -> None:
    """Measure a model on labelled welds that are not in its training data."""
    from meltwatch.models.penetration.bundle import load_model
    from meltwatch.python_api.evaluation import evaluate

    if report_path:
        _check_report_path(report_path)
    program, model = load_program(config_path, program_name), load_model(model_path)
    evaluation = evaluate(
        dataset_path, model, program=program, fps=fps, network=network, provider=provider
    )
    typer.echo(
        evaluation.model_dump_json() if as_json else "\n".join(_format_evaluation(evaluation))
    )
    if report_path:
        from meltwatch.evaluation.report.model_report import write_model_report

        write_model_report(report_path, model, evaluation)
        typer.echo(f"Wrote {report_path}", err=True)


def _check_report_path(report_path: Path) -> None:
    """Refuse a path whose report would overwrite anything but an HTML file."""
    if report_path.is_dir() or (report_path.is_file() and "htm" not in report_path.suffix.lower()):
        raise InputError(
            f"{report_path} exists and is not an HTML file. Give --report a path like report.html."
        )


def _format_evaluation(evaluation: Evaluation) -> Iterator[str]:
    from meltwatch.evaluation.metrics import format_percent

    yield evaluation.trust
    yield from evaluation.notes
    yield f"\n{evaluation.frames} frames of {len(evaluation.welds)} welds; 95% intervals over welds"
    for name, title in RATE_TITLES.items():
        if (rate := evaluation.rates[name]).total:
            interval = f"{format_percent(rate.low)} to {format_percent(rate.high)}"
            counts = f"{rate.count} of {rate.total}"
            yield f"{title:<26}{format_percent(rate.value):>10}  ({interval}; {counts})"
    yield f"{'Balanced accuracy':<26}{format_percent(evaluation.balanced_accuracy):>10}"
    for outcome, title in OUTCOME_TITLES.items():
        if welds := [weld for weld in evaluation.welds if weld.outcome == outcome]:
            yield f"\n{title}: {len(welds)}"
            yield from (
                " ".join([f"  {weld.name}: {weld.verdict}.", *weld.reasons]) for weld in welds
            )
