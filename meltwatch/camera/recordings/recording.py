"""`Recording`: a `FrameSource` with random access, over a reader of any format."""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import numpy as np

from meltwatch.camera.frame import Frame, Pixels, SourceInfo
from meltwatch.camera.recordings.arrays import IN_MEMORY_PATH
from meltwatch.camera.recordings.images import NativeRecordingReader
from meltwatch.camera.recordings.metadata import RecordingHeader
from meltwatch.camera.recordings.reader import DamagedFrameError, FrameReader
from meltwatch.core.errors import InputError
from meltwatch.core.faults import Fault, FaultCode, create_fault

FrameRateSource = Literal["timestamps", "option", "card", "file", "default"]
DEFAULT_FPS = 200.0
FPS_CONFLICT_TOLERANCE = 0.05
MAX_DAMAGE_MESSAGES = 20
CAMERA_BIT_DEPTHS = (8, 10, 12, 14, 16)
_BIT_DEPTH_SAMPLE_COUNT = 16
_FINGERPRINT_SAMPLE_COUNT = 3


class Recording:
    """Frames on disk or in memory, decoded on demand. Create one with `open_recording`."""

    def __init__(
        self,
        path: Path,
        reader: FrameReader,
        fps: float | None,
        fallback_fps: float | None,
        expected_bit_depth: int | None,
    ) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"The frame rate must be above 0, not {fps:g}.")
        self._options = fps, fallback_fps, expected_bit_depth
        self._owns_reader = True
        native = reader if isinstance(reader, NativeRecordingReader) else None
        self.path = path
        self.frame_numbers = reader.frame_numbers
        """The numbers of the stored frames. Lost and thinned frames are gaps."""
        self._reader = reader
        self.damage_messages = (
            [f"{path} is cut short: {reader.truncation_reason}"] if self.truncated else []
        )
        """Truncation and decoding errors. Complete only after `iter_frames` is exhausted."""
        self.notes = list(reader.notes)
        """Assumptions made about ambiguous input, to be shown with any result."""
        self._timestamps_s = native.timestamps_s if native else None
        first_pixels = self._read_first_intact_frame()
        self._shape, self._dtype = first_pixels.shape, first_pixels.dtype
        frame_rate, self.fps_from = _select_frame_rate(
            native.header.fps if native else None, fps, fallback_fps, reader
        )
        self.frame_rate_faults = _check_frame_rate(reader) if self.fps_from == "file" else []
        """Not empty if the file contradicts its stated rate, and no rate was given."""
        header = (
            native.header
            if native
            else RecordingHeader(fps=frame_rate, bit_depth=8, simulated=False)
        )
        self.thinned = header.thinned
        self.weld_metadata = header.weld
        self.info = SourceInfo(
            kind="recording",
            name=path.absolute().name,
            width=first_pixels.shape[1],
            height=first_pixels.shape[0],
            fps=frame_rate,
            bit_depth=self._determine_bit_depth(first_pixels, expected_bit_depth),
            simulated=header.simulated,
            settings=header.settings,
            power_w=header.power_w,
            speed_mm_s=header.speed_mm_s,
        )

    def __len__(self) -> int:
        return self.frame_numbers[-1] + 1

    @property
    def truncated(self) -> bool:
        """Whether the end is missing. Final only after `iter_frames` is exhausted."""
        return self._reader.truncation_reason is not None or self._reader.is_last_frame_damaged

    @property
    def has_camera_fps(self) -> bool:
        """Whether `info.fps` is the acquisition rate that the camera recorded."""
        is_stated = self.fps_from == "file" and bool(_get_camera_fps(self._reader))
        return self.fps_from == "timestamps" or (is_stated and not self.frame_rate_faults)

    def create_view(
        self, fps: float | None, fallback_fps: float | None, expected_bit_depth: int | None
    ) -> Recording:
        """Return the same frames as if opened with these options. Closing the view has no effect.

        An `fps` of None keeps the one that this recording was opened with.
        """
        options = self._options[0] if fps is None else fps, fallback_fps, expected_bit_depth
        is_equivalent = options == self._options
        view = copy(self) if is_equivalent else Recording(self.path, self._reader, *options)
        view._owns_reader = False
        return view

    def iter_frames(self) -> Iterator[Frame]:
        """Yield the frames in order. Damaged frames are skipped and listed in `damage_messages`."""
        for number, result in self._reader.iter_frames():
            if isinstance(result, DamagedFrameError):
                self._reader.is_last_frame_damaged |= number == self.frame_numbers[-1]
                if (
                    len(self.damage_messages) < MAX_DAMAGE_MESSAGES
                    and str(result) not in self.damage_messages
                ):
                    self.damage_messages.append(str(result))
            else:
                yield self._create_frame(number, result)

    def read_frame(self, number: int) -> Frame:
        """Return frame `number`, equal to the one that `iter_frames` yields."""
        index = bisect_left(self.frame_numbers, number)
        if index == len(self.frame_numbers) or self.frame_numbers[index] != number:
            raise InputError(f"{self.path} has no frame {number}.")
        return self._create_frame(number, self._reader.read_pixels(number))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the frame count and of sampled frames, stored in model cards.

        It is invariant under renaming and lossless conversion. Equal samples, such as the black
        frames around a short weld, do not identify a weld, so all other frames are then hashed too.
        """
        digest = hashlib.sha256(str(len(self.frame_numbers)).encode())
        samples = list(map(self._encode_8_bit, self._sample_frames(_FINGERPRINT_SAMPLE_COUNT)))
        digest.update(b"".join(samples))
        if len(set(samples)) <= 1:
            for _, result in self._reader.iter_frames():
                if not isinstance(result, DamagedFrameError):
                    data = self._encode_8_bit(result)
                    digest.update(b"" if data in samples else data)
        return digest.hexdigest()[:16]

    def close(self) -> None:
        if self._owns_reader:
            self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _encode_8_bit(self, pixels: Pixels) -> bytes:
        return (pixels >> (self.info.bit_depth - 8)).astype(np.uint8).tobytes()

    def _read_first_intact_frame(self) -> Pixels:
        for _, result in self._reader.iter_frames():
            if not isinstance(result, DamagedFrameError):
                return result
        cause = f" ({self._reader.truncation_reason})" if self.truncated else ""
        raise InputError(f"{self.path} has no frame that can be decoded{cause}. Copy it again.")

    def _sample_frames(self, count: int) -> Iterator[Pixels]:
        """Yield the middle frame of each of `count` equal intervals, skipping damaged frames."""
        indices = {
            (2 * interval + 1) * len(self.frame_numbers) // (2 * count) for interval in range(count)
        }
        for index in sorted(indices):
            with suppress(DamagedFrameError):
                yield self._reader.read_pixels(self.frame_numbers[index])

    def _determine_bit_depth(self, first_pixels: Pixels, expected_bit_depth: int | None) -> int:
        if first_pixels.dtype == np.uint8:
            return 8
        declared_bit_depth = self._reader.bit_depth or 0
        if declared_bit_depth > 8:
            return declared_bit_depth
        samples = chain([first_pixels], self._sample_frames(_BIT_DEPTH_SAMPLE_COUNT))
        bit_depth = _infer_bit_depth(samples, expected_bit_depth)
        if self.path == IN_MEMORY_PATH:
            self.notes.append(
                f"The bit depth was inferred from the values as {bit_depth}. "
                "If the camera's differs, pass bit_depth."
            )
        return bit_depth

    def _create_frame(self, number: int, pixels: Pixels) -> Frame:
        """Validate the size, dtype and value range of `pixels`, and add the timestamp."""
        if pixels.shape != self._shape or pixels.dtype != self._dtype:
            raise InputError(
                f"{self._reader.describe_frame(number)} is {pixels.shape[1]}x{pixels.shape[0]} "
                f"with {8 * pixels.itemsize} bits, but the first frame is {self.info.width}x"
                f"{self.info.height} with {8 * self._dtype.itemsize}. "
                "Keep only frames of one size and bit depth in a recording."
            )
        bit_depth = self.info.bit_depth
        if bit_depth < 8 * pixels.itemsize and pixels.max() >> bit_depth:
            raise InputError(
                f"{self._reader.describe_frame(number)} has the value {pixels.max()}, but the "
                f"other frames use only {bit_depth} bits. "
                "Save the recording with 8 bits, or scaled to all 16."
            )
        time_s = self._timestamps_s[number] if self._timestamps_s else number / self.info.fps
        return Frame(pixels, number, time_s)


def _infer_bit_depth(images: Iterable[Pixels], expected_bit_depth: int | None) -> int:
    """Return the smallest camera bit depth that fits all values and has at least 256 gray levels.

    The second condition prevents brightening a dark recording that was scaled up from fewer bits.
    A dark recording can also appear to have two bits less than `expected_bit_depth`, the depth of
    the same camera's other recordings; that depth is then returned.
    """
    is_present = np.zeros(1 << 16, bool)
    for pixels in images:
        is_present[pixels] = True
    values = np.flatnonzero(is_present)
    quantization_step = int(np.gcd.reduce(values))
    required_bits = max(int(values[-1]).bit_length(), 7 + quantization_step.bit_length())
    bit_depth = next((depth for depth in CAMERA_BIT_DEPTHS if depth >= required_bits), 16)
    return bit_depth + 2 if expected_bit_depth == bit_depth + 2 else bit_depth


def _select_frame_rate(
    native_fps: float | None,
    option_fps: float | None,
    card_fps: float | None,
    reader: FrameReader,
) -> tuple[float, FrameRateSource]:
    """Return the first known rate. A video's ranks last: it is often the playback rate."""
    camera_fps = _get_camera_fps(reader)
    rates: dict[FrameRateSource, float | None] = {
        "timestamps": native_fps,
        "option": option_fps,
        "card": None if camera_fps else card_fps,
        "file": camera_fps or reader.fps,
    }
    for source, rate in rates.items():
        if rate:
            return rate, source
    return DEFAULT_FPS, "default"


def _get_camera_fps(reader: FrameReader) -> float | None:
    return reader.camera_fps or reader.measured_fps


def _check_frame_rate(reader: FrameReader) -> list[Fault]:
    """Compare the stated rate with the frames' spacing, which differs in a decimated export."""
    stated_fps, measured_fps = reader.camera_fps, reader.measured_fps
    if not (stated_fps and measured_fps) or math.isclose(
        stated_fps, measured_fps, rel_tol=FPS_CONFLICT_TOLERANCE
    ):
        return []
    code = FaultCode.FRAME_RATE_CONFLICT
    return [create_fault(code, stated_fps=stated_fps, measured_fps=measured_fps)]
