"""Writes simulated welds as a data set."""

from collections.abc import Iterable
from pathlib import Path

from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.camera.simulated.weld import SimulatedWeld
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.labels import group_frame_labels, write_labels


def write_simulated_dataset(output_directory: Path, welds: Iterable[SimulatedWeld]) -> None:
    """Write one recording per weld, and labels.csv. `output_directory` must be absent or empty."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise InputError(
            f"{output_directory} exists and is not an empty directory. Specify a new one."
        )
    intervals_by_weld = {}
    for weld in welds:
        with RecordingWriter(output_directory / weld.info.name, weld.info) as writer:
            for frame in weld.iter_frames():
                writer.write_frame(frame)
        intervals_by_weld[weld.info.name] = group_frame_labels(weld.labels)
    write_labels(output_directory / "labels.csv", intervals_by_weld)
