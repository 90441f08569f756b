"""Times `meltwatch.analyze` on arrays against the `analyze` command on the same simulated frames.

python -m benchmarks.python_api [--frames N]

The command runs in this process, so that neither side includes the interpreter's start-up.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

import meltwatch
from benchmarks.analyze import ROUND_COUNT, measure_ms_per_frame
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.cli.app import app
from tests.support.recordings import save_native_recording


def run_command(path):
    output = CliRunner().invoke(app, ["analyze", str(path), "--model", "demo", "--json"]).stdout
    return json.loads(output)["welds"][0]["verdict"]


def run_function(create_source, **options):
    return meltwatch.analyze(create_source(), model="demo", **options).welds[0].verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=600)
    frame_count = parser.parse_args().frames
    weld = generate_weld(0, 0, frame_count)
    frames = np.stack([frame.pixels.copy() for frame in weld.iter_frames()])
    floats, colour_frames = frames / np.float32(255), np.stack([frames] * 3, axis=-1)
    with tempfile.TemporaryDirectory() as directory:
        path = save_native_recording(Path(directory, "weld"), frames, fps=weld.info.fps)
        jobs = {
            "The command, on uncompressed PNG files": partial(run_command, path),
            "`uint8` array": partial(run_function, lambda: frames),
            "Generator of `uint8` frames": partial(run_function, lambda: iter(frames)),
            "`float32` array": partial(run_function, lambda: floats),
            "BGR array": partial(run_function, lambda: colour_frames, channel_order="bgr"),
        }
        verdicts = {name: job() for name, job in jobs.items()}
        assert len(set(verdicts.values())) == 1, verdicts
        # The rounds are interleaved, so that machine noise affects all jobs.
        rounds = [
            [measure_ms_per_frame(job, frame_count) for job in jobs.values()]
            for _ in range(ROUND_COUNT)
        ]
    times_ms = np.min(rounds, axis=0)
    print("| Input | ms a frame | Ratio |\n|---|---|---|")
    for name, time_ms in zip(jobs, times_ms, strict=True):
        print(f"| {name} | {time_ms:.2f} | {time_ms / times_ms[0]:.2f} |")


if __name__ == "__main__":
    main()
