"""A data set of weld recordings with partially labelled frames."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from meltwatch.camera.frame import SourceInfo
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.recording import Recording
from meltwatch.core.errors import InputError
from meltwatch.core.states import IDLE
from meltwatch.datasets.welds.discovery import find_dataset_entries
from meltwatch.datasets.welds.labels import LabelInterval, merge_label_rows

FPS_RELATIVE_TOLERANCE = 0.05


@dataclass(frozen=True)
class DatasetWeld:
    """One recording and its labels."""

    name: str
    path: Path
    frame_count: int
    """Frame numbers run from 0 to `frame_count - 1`, including those of lost frames."""
    fingerprint: str
    """A hash of the recording's content, which is equal for renamed copies."""
    intervals: list[LabelInterval]
    """Sorted and disjoint."""
    dataset_bit_depth: int = 8
    """The largest bit depth in the data set, so that dim recordings get the same full scale."""
    recording: Recording | None = field(default=None, compare=False)
    """Set for frames in memory, which cannot be opened from `path`."""

    @property
    def labels(self) -> set[str]:
        return {interval.label for interval in self.intervals}

    def get_label(self, frame_number: int) -> str | None:
        """Return the label of a frame, or None if it is unlabelled."""
        index = bisect_right(self.intervals, frame_number, key=lambda interval: interval.start) - 1
        if index >= 0 and frame_number <= self.intervals[index].end:
            return self.intervals[index].label
        return None

    def open_recording(
        self,
        fps: float | None = None,
        fallback_fps: float | None = None,
        expected_bit_depth: int = 8,
    ) -> Recording:
        """Open the recording, expecting the larger of `expected_bit_depth` and the data set's."""
        bit_depth = max(expected_bit_depth, self.dataset_bit_depth)
        if self.recording is not None:
            return self.recording.create_view(fps, fallback_fps, bit_depth)
        return open_recording(self.path, fps, fallback_fps, bit_depth)


@dataclass(frozen=True)
class Dataset:
    """Welds with a common frame size."""

    path: Path
    welds: list[DatasetWeld]
    width: int
    height: int
    fps: float | None = None
    """Set only if the rates that the camera recorded agree. A video's nominal rate is ignored."""
    settings: dict[str, float | str] = field(default_factory=dict)
    """The camera settings that have the same value in every recording that states them."""
    simulated: bool = False
    bit_depth: int = 8

    @property
    def classes(self) -> list[str]:
        """The sorted labels, excluding `idle`."""
        return sorted({label for weld in self.welds for label in weld.labels} - {IDLE})


class _RecordingProperties(NamedTuple):
    info: SourceInfo
    has_camera_fps: bool


def open_dataset(path: Path | str, verify: bool = False) -> Dataset:
    """Read a data set's labels and a few frames of each weld. `verify` decodes every frame."""
    welds, properties = [], []
    for entry in find_dataset_entries(Path(path)):
        with open_recording(entry.path) as recording:
            last_labelled_frame = max(
                (max(row.start, row.end or 0) for row in entry.label_rows), default=0
            )
            # For a label past the end of a truncated file, report the file and not the label.
            if verify or (recording.truncated and last_labelled_frame >= len(recording)):
                _verify_recording(recording)
            intervals = merge_label_rows(entry.label_rows, len(recording), entry.labels_path)
            welds.append(_create_weld(entry.name, recording, intervals))
            properties.append(_get_properties(recording))
    return _create_dataset(Path(path), welds, properties)


def open_weld(
    path: Path, intervals: Sequence[LabelInterval], name: str | None = None
) -> DatasetWeld:
    """Create a weld from the recording at `path` and labels that are stored separately."""
    with open_recording(path) as recording:
        return _create_weld(name or path.name, recording, intervals)


def build_dataset(path: Path, welds: Sequence[DatasetWeld]) -> Dataset:
    """Create a data set from welds in any directories. `path` only names it in messages."""
    properties = []
    for weld in welds:
        with weld.open_recording() as recording:
            properties.append(_get_properties(recording))
    return _create_dataset(path, welds, properties)


def _get_properties(recording: Recording) -> _RecordingProperties:
    return _RecordingProperties(recording.info, recording.has_camera_fps)


def _create_weld(
    name: str, recording: Recording, intervals: Sequence[LabelInterval]
) -> DatasetWeld:
    sorted_intervals = sorted(intervals, key=lambda interval: interval.start)
    return DatasetWeld(
        name, recording.path, len(recording), recording.fingerprint, sorted_intervals
    )


def _verify_recording(recording: Recording) -> None:
    """Decode every frame, and raise InputError if the recording is damaged."""
    for _ in recording.iter_frames():
        pass
    if recording.damage_messages:
        raise InputError(
            f"{recording.damage_messages[0]}. Copy it again, or remove it from the data set."
        )


def _create_dataset(
    path: Path, welds: Sequence[DatasetWeld], properties: list[_RecordingProperties]
) -> Dataset:
    if not welds:
        raise InputError(
            f"{path} has no recordings. Add a video or an image directory for each weld."
        )
    infos = [info for info, _ in properties]
    width, height = infos[0].width, infos[0].height
    for weld, info in zip(welds, infos, strict=True):
        if (info.width, info.height) != (width, height):
            raise InputError(
                f"{path} mixes frame sizes: {welds[0].name} is {width}x{height} and "
                f"{weld.name} is {info.width}x{info.height}. Use one size in a data set."
            )
    rates = [info.fps for info, has_camera_fps in properties if has_camera_fps]
    rates_agree = bool(rates) and max(rates) <= min(rates) * (1 + FPS_RELATIVE_TOLERANCE)
    all_settings = {name: value for info in infos for name, value in info.settings.items()}
    bit_depth = max(info.bit_depth for info in infos)
    return Dataset(
        path=path,
        welds=[replace(weld, dataset_bit_depth=bit_depth) for weld in welds],
        bit_depth=bit_depth,
        width=width,
        height=height,
        fps=median(rates) if rates_agree else None,
        settings={
            name: value
            for name, value in all_settings.items()
            if all(info.settings.get(name, value) == value for info in infos)
        },
        simulated=any(info.simulated for info in infos),
    )
