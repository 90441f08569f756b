"""`meltwatch bench`."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from meltwatch.cli.options import JsonOption, ModelOption, NetworkOption, ProviderOption

commands = typer.Typer()
DISTINCT_FRAME_COUNT = 64


@commands.command("bench")
def run_bench(
    model_path: ModelOption = "demo",
    recording_path: Annotated[
        Path | None,
        typer.Option(
            "--recording", description="The frames to classify.", show_default="simulated ones"
        ),
    ] = None,
    network: NetworkOption = "small",
    provider: ProviderOption = "auto",
    duration_s: Annotated[float, typer.Option("--seconds", ge=0.01, le=600)] = 3,
    as_json: JsonOption = False,
) -> None:
    """Measure a model's latency on this machine, from raw frame to state."""
    import cv2

    from meltwatch.camera.recordings.opening import open_recording
    from meltwatch.camera.simulated.weld import generate_weld
    from meltwatch.evaluation.latency import measure_latency
    from meltwatch.models.penetration.bundle import load_model
    from meltwatch.models.penetration.classifier import FrameClassifier

    cv2.setNumThreads(1)
    model = load_model(model_path)
    classifier = FrameClassifier(model, network, provider)
    source = (
        open_recording(recording_path)
        if recording_path
        else generate_weld(0, 0, DISTINCT_FRAME_COUNT, size=(model.card.width, model.card.height))
    )
    with closing(source):
        info = source.info
        model.check_frame_size(info.width, info.height, info.name)
        frames = [
            frame.pixels.copy() for frame in islice(source.iter_frames(), DISTINCT_FRAME_COUNT)
        ]
    result = measure_latency(classifier, frames, info, duration_s)
    frame_kind = "simulated frames" if info.simulated else "frames"
    typer.echo(
        result.model_dump_json()
        if as_json
        else f"{result.frames} {frame_kind} of {result.size}, {network} network, "
        f"{result.provider}\n"
        f"Raw frame to state: p50 {result.p50_ms} ms, p99 {result.p99_ms} ms, "
        f"max {result.max_ms} ms; {result.after_pause_ms} ms after a pause\n"
        f"One core classifies up to {result.max_fps:.0f} frames/s in batches. Keep the camera's "
        "frame rate well below that."
    )
