"""Times each command as a subprocess, on simulated input of size 1x and 10x.

python -m benchmarks.commands [--train]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.models.depth.model import EXAMPLE_TABLE
from tests.support.record_factory import insert_recording, insert_weld, open_transaction
from tests.support.server import StationProcess

EMPTY_APP = "import typer; app = typer.Typer(); app.command()(lambda: None); app()"
WELD_COUNT = 4


def time_python(*arguments):
    start_s = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start_s


def time_command(*arguments):
    return time_python("-m", "meltwatch", *arguments)


def time_first_prediction(*arguments):
    start_s = time.perf_counter()
    with StationProcess(*arguments) as station:
        station.wait_until(lambda status: status["frames_decided"])
        return time.perf_counter() - start_s


def print_startup_times(directory):
    pairs = [(time_command("--help"), time_python("-c", EMPTY_APP, "--help")) for _ in range(15)]
    help_s, empty_app_s = map(median, zip(*pairs, strict=True))
    print(f"--help: {help_s:.3f} s, {help_s / empty_app_s:.2f}x an empty Typer app's")
    startup_times_s = [
        time_first_prediction("demo", "--data-dir", directory / "data") for _ in range(5)
    ]
    median_s, max_s = median(startup_times_s), max(startup_times_s)
    print(f"Start to first decision: median {median_s:.2f} s, at worst {max_s:.2f} s")


def time_penetration_commands(directory, scale, train):
    welds, long_dataset, weld_count = directory / "welds", directory / "long", WELD_COUNT * scale
    yield "simulate, 4 welds", time_command("simulate", welds, "--welds", weld_count, "--seed", 77)
    time_command("simulate", long_dataset, "--welds", 1, "--frames", 400 * scale)
    yield (
        "analyze, 400 frames",
        time_command("analyze", next(long_dataset.glob("*/")), "--model", "demo"),
    )
    yield "evaluate, 4 welds", time_command("evaluate", welds, "--model", "demo")
    report = "--report", directory / "report.html"
    yield "evaluate --report", time_command("evaluate", welds, "--model", "demo", *report)
    yield (
        "teach, 4 welds",
        time_command("teach", welds, "--model", "demo", "--out", directory / "taught"),
    )
    if train:
        output_directory = directory / "model"
        yield (
            "train --preset quick",
            time_command("train", welds, "--out", output_directory, "--preset", "quick"),
        )


def time_depth_commands(directory, scale):
    header, *rows = EXAMPLE_TABLE.read_text().splitlines()
    grooves, settings, model = (
        directory / "grooves.csv",
        directory / "settings.csv",
        directory / "depth",
    )
    grooves.write_text("\n".join([header, *rows * scale]))
    yield "depth fit, 200 rows", time_command("depth", "fit", grooves, "--out", model)
    settings.write_text("\n".join([header, *rows * 5 * scale]))
    yield "depth predict, 1,000 rows", time_command("depth", "predict", model, settings)


def time_record_commands(directory, scale):
    data, backup = directory / "data", directory / "backup"
    with open_transaction(data) as connection:
        for weld_id in range(1, 2 * scale + 1):
            insert_weld(connection, weld_id)
            insert_recording(connection, data, weld_id, generate_weld(77, weld_id), 200)
    yield "backup, 2 welds", time_command("backup", backup, "--data-dir", data, "--all-recordings")
    yield "restore", time_command("restore", backup, "--data-dir", directory / "restored")


def time_all_commands(scale, train):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        return dict(
            [
                *time_depth_commands(directory, scale),
                *time_record_commands(directory, scale),
                *time_penetration_commands(directory, scale, train),
            ]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train", action="store_true", help="time training too")
    train = parser.parse_args().train
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_startup_times(Path(temporary_directory))
    small, large = time_all_commands(1, train), time_all_commands(10, train)
    print("\n| Command | s | Ten times the input | Ratio |\n|---|---|---|---|")
    for name, duration_s in small.items():
        print(
            f"| `{name}` | {duration_s:.1f} | {large[name]:.1f} | {large[name] / duration_s:.1f} |"
        )


if __name__ == "__main__":
    main()
