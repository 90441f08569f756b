"""`meltwatch doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.cli.options import JsonOption

commands = typer.Typer()
LEVEL_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@commands.command("doctor")
def run_doctor(
    config_path: Annotated[
        Path | None, typer.Option("--config", description="The station's TOML file.")
    ] = None,
    source: Annotated[str | None, typer.Option(description="As for serve.")] = None,
    model_path: Annotated[
        str | None, typer.Option("--model", description="A model directory, or demo.")
    ] = None,
    data_directory: Annotated[
        Path | None, typer.Option("--data-dir", description="As for serve.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List this machine's cameras, providers and disk, and report each problem with its remedy.

    With --config or --source it also configures the camera and acquires frames.
    The exit status is 1 if there is a problem.
    """
    from pydantic_core import to_json

    from meltwatch.service.config.loader import load_settings
    from meltwatch.service.doctor.diagnostics import run_diagnostics

    options = {"source": source, "model": model_path, "data_dir": data_directory}
    settings = load_settings(config_path, {name: value for name, value in options.items() if value})
    findings = []
    for finding in run_diagnostics(settings, is_station=bool(config_path or source)):
        findings.append(finding)
        if not as_json:
            level = typer.style(f"{finding.level:8}", LEVEL_COLOURS[finding.level])
            typer.echo(f"{level}{finding.topic:12} {finding.text}")
    problem_count = sum(finding.level == "problem" for finding in findings)
    summary = f"Problems: {problem_count}." if problem_count else "No problem was found."
    typer.echo(to_json({"problems": problem_count, "findings": findings}) if as_json else summary)
    raise typer.Exit(1 if problem_count else 0)
