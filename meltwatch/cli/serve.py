"""`meltwatch serve` and `meltwatch demo`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from meltwatch.core.errors import InputError

DEMO_EXPECTED_LENGTH_MS = 1800
"""The simulated line welds for 2 s."""
DEMO_SEAM_PROGRAMS = {
    "long": {"expected_length_ms": 108, "min_frames": 5},
    "short": {"expected_length_ms": 34, "min_frames": 3},
}
"""The simulated busbar's seams last 120 and 40 ms."""

commands = typer.Typer()

Port = Annotated[int | None, typer.Option(description="8000 by default; 0 selects a free port.")]
Fps = Annotated[float | None, typer.Option(description="The frame rate of the source.")]
DataDir = Annotated[
    Path | None, typer.Option(description="For records, recordings and taught models.")
]
Network = Annotated[Literal["small", "full"] | None, typer.Option(description="small by default.")]
Provider = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    typer.Option(description="auto, the default, selects the faster provider that works."),
]


@commands.command()
def serve(
    config: Annotated[Path | None, typer.Option(description="The station's TOML file.")] = None,
    source: Annotated[
        str | None,
        typer.Option(description="genicam (the default), simulated, none, or a recording's path."),
    ] = None,
    model: Annotated[str | None, typer.Option(description="A model directory, or demo.")] = None,
    depth_model: Annotated[
        list[str] | None, typer.Option(description="A depth model's directory. May be repeated.")
    ] = None,
    fps: Fps = None,
    port: Port = None,
    data_dir: DataDir = None,
    network: Network = None,
    provider: Provider = None,
) -> None:
    """Monitor a camera, and serve the dashboard and the API."""
    overrides = {
        "source": source,
        "model": model,
        "depth_models": depth_model,
        "data_dir": data_dir,
    }
    _run_station(config, fps, port, network=network, provider=provider, **overrides)


@commands.command()
def demo(
    port: Port = None,
    fps: Fps = None,
    data_dir: DataDir = None,
    network: Network = None,
    provider: Provider = None,
    parts: Annotated[
        bool, typer.Option("--parts", description="Weld busbars of 24 seams.")
    ] = False,
) -> None:
    """Serve simulated welds with the bundled models. Records are kept only with --data-dir."""
    overrides = create_demo_settings(parts)
    with tempfile.TemporaryDirectory(prefix="meltwatch-demo-") as temporary_directory:
        directory = data_dir or temporary_directory
        _run_station(
            None, fps, port, data_dir=directory, network=network, provider=provider, **overrides
        )


def create_demo_settings(parts: bool) -> dict[str, Any]:
    """Return the settings of `meltwatch demo`, nested as in station.toml."""
    programs = {"default": {"expected_length_ms": DEMO_EXPECTED_LENGTH_MS}}
    settings = {
        "source": "simulated",
        "model": "demo",
        "depth_models": ["wc"],
        "programs": programs,
    }
    if not parts:
        return settings
    return settings | {
        "source": "simulated-parts",
        "automatic_welds": False,
        "programs": programs | DEMO_SEAM_PROGRAMS,
        "part_types": {"busbar": {"seams": ["long", "long", "short"] * 8}},
    }


def _run_station(config: Path | None, fps: float | None, port: int | None, **options: Any) -> None:
    """`options` are top-level settings. Those that are not None override `config`."""
    if sys.platform == "win32":
        raise InputError("A station cannot run on Windows. Run it on Linux.")

    from meltwatch.service.ipc.scheduling import SINGLE_THREAD_ENVIRONMENT

    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # NumPy and OpenCV read it when they are imported.

    from meltwatch.service.config.loader import load_settings

    options["camera"] = None if fps is None else {"fps": fps}
    options["server"] = None if port is None else {"port": port}
    overrides = {name: value for name, value in options.items() if value is not None}
    settings = load_settings(config, overrides)

    from meltwatch.service.app import run_service

    run_service(settings, lambda url: typer.echo(f"Meltwatch is at {url} (Ctrl-C stops it)."))
