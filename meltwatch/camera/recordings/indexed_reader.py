"""The base class of readers for uncompressed files, whose frames are read by index."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from meltwatch.camera.frame import Pixels
from meltwatch.camera.recordings.reader import DamagedFrameError, FrameReader, check_frame_size
from meltwatch.core.errors import InputError


class IndexedReader(FrameReader):
    """An index is a position in the file, and in `frame_numbers`."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @abstractmethod
    def _read_index(self, index: int) -> Pixels:
        """Return the frame at `index`. Raise ValueError if its data is incomplete."""

    def describe_frame(self, number: int) -> str:
        return f"frame {number} of {self._path}"

    def read_pixels(self, number: int) -> Pixels:
        try:
            return self._read_index(bisect_left(self.frame_numbers, number))
        except ValueError as error:
            raise DamagedFrameError(f"{self.describe_frame(number)} is damaged") from error

    def _run_or_close(self, *steps: Callable[[], None]) -> None:
        """Run the constructor's `steps`, and close the file if one raises."""
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for step in steps:
                step()
            on_failure.pop_all()

    def _check_frame_size(self, width: int, height: int) -> None:
        if min(width, height) < 1:
            raise create_header_error(self._path, f"frame size {width}x{height}")
        check_frame_size(width, height, str(self._path))

    def _count_frames(self, declared_count: int, stored_count: int) -> int:
        """Return the number of readable frames, and set `truncation_reason` if any is missing."""
        if stored_count < declared_count:
            self.truncation_reason = f"it has {stored_count} of {declared_count} frames"
        return min(declared_count, stored_count)


def create_header_error(path: Path, detail: object) -> InputError:
    return InputError(f"{path} has a truncated or damaged header ({detail}). Copy it again.")
