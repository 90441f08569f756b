"""`meltwatch simulate`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from meltwatch.camera.simulated.scenario import Penetration, Scenario, SimulatedFault
from meltwatch.core.errors import InputError

commands = typer.Typer()


@commands.command("simulate")
def run_simulate(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUTPUT_DIRECTORY", description="A new or empty directory.")
    ],
    weld_count: Annotated[int, typer.Option("--welds", ge=1, le=10_000)] = 40,
    seed: Annotated[int, typer.Option(ge=0, description="The same seed gives the same welds.")] = 0,
    frame_count: Annotated[
        int, typer.Option("--frames", ge=20, le=1_000_000, description="Frames per weld.")
    ] = 200,
    look: Annotated[
        Literal["lit", "self-lit"],
        typer.Option(description="With auxiliary illumination, or without."),
    ] = "lit",
    fault: Annotated[
        SimulatedFault | None,
        typer.Option(description="Inject this fault into every weld."),
    ] = None,
    width: Annotated[int, typer.Option(ge=64, le=4096)] = 640,
    height: Annotated[int, typer.Option(ge=64, le=4096)] = 512,
    fps: Annotated[
        float, typer.Option(ge=1, le=100_000, description="Sample the same process at this rate.")
    ] = 200,
    penetration: Annotated[
        Penetration | None, typer.Option(description="Of every weld.", show_default="a mixture")
    ] = None,
    idle_ms: Annotated[
        float | None,
        typer.Option(ge=0, description="The beam-off time at each end.", show_default="6%"),
    ] = None,
    fault_intervals_ms: Annotated[
        list[str] | None,
        typer.Option(
            "--fault-ms",
            metavar="START,END",
            description="Limit --fault to this interval after beam-on. Repeatable. "
            "Without --fault, only penetration is lost.",
        ),
    ] = None,
    still_from_ms: Annotated[
        float | None,
        typer.Option(ge=0, description="From this time after beam-on, only the noise changes."),
    ] = None,
    gain: Annotated[float, typer.Option(ge=0, le=10, description="Scales the brightness.")] = 1,
    shift_px: Annotated[
        str, typer.Option(metavar="X,Y", description="Displaces the camera.")
    ] = "0,0",
) -> None:
    """Write a labelled dataset of simulated welds."""
    from rich.console import Console
    from rich.progress import track

    from meltwatch.camera.simulated.weld import generate_weld
    from meltwatch.datasets.welds.simulated import write_simulated_dataset

    intervals_ms = [_parse_pair("--fault-ms", text) for text in fault_intervals_ms or ()]
    scenario = Scenario(
        penetration=penetration,
        idle_s=None if idle_ms is None else idle_ms / 1000,
        fault_intervals_s=tuple((start / 1000, end / 1000) for start, end in intervals_ms) or None,
        still_from_s=None if still_from_ms is None else still_from_ms / 1000,
        gain=gain,
        shift_px=_parse_pair("--shift-px", shift_px),
    )
    _check_options(scenario, frame_count, fps, (width, height))
    console = Console(stderr=True)
    indices = track(
        range(weld_count), "Simulating", console=console, disable=not console.is_terminal
    )
    welds = (
        generate_weld(
            seed, index, frame_count, look, fault, (width, height), fps=fps, scenario=scenario
        )
        for index in indices
    )
    write_simulated_dataset(output_directory, welds)
    typer.echo(f"Wrote {weld_count} simulated welds of {frame_count} frames to {output_directory}")


def _parse_pair(option_name: str, text: str) -> tuple[float, float]:
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{option_name} {text} must be two numbers, such as 10,70.") from None
    return first, second


def _check_options(scenario: Scenario, frame_count: int, fps: float, size: tuple[int, int]) -> None:
    """Refuse options that would silently have no effect. Every comparison also rejects NaN."""
    from meltwatch.camera.simulated.weld import MAX_DURATION_S

    duration_s = frame_count / fps
    if not duration_s <= MAX_DURATION_S:
        raise InputError(
            f"--frames {frame_count} at --fps {fps:g} must last at most {MAX_DURATION_S} s. "
            "Lower --frames, or raise --fps."
        )
    beam_s = duration_s - 2 * scenario.get_idle_s(duration_s)
    if not beam_s >= 1 / fps:
        raise InputError("--idle-ms leaves no frame with the beam on. Lower it, or raise --frames.")
    within_weld = f"within the weld's {beam_s * 1000:g} ms. Correct it, or raise --frames."
    for start_s, end_s in scenario.fault_intervals_s or ():
        if not (0 <= start_s < beam_s and start_s < end_s):
            raise InputError(
                f"--fault-ms {start_s * 1000:g},{end_s * 1000:g} must start before its end, and "
                f"{within_weld}"
            )
    if not (scenario.still_from_s or 0) < beam_s:
        raise InputError(f"--still-from-ms must be {within_weld}")
    if math.isnan(scenario.gain):
        raise InputError("--gain must be a number from 0 to 10.")
    max_shift_px = min(size) / 4
    if not all(abs(shift) <= max_shift_px for shift in scenario.shift_px):
        raise InputError(
            f"--shift-px must be at most {max_shift_px:g} on each axis, so that the keyhole stays "
            "in the frame."
        )
