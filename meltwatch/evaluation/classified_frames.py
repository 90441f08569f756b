"""Classifies the frames of a recording, and writes the predictions as CSV."""

import csv
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from meltwatch.camera.recordings.recording import Recording
from meltwatch.core.arrays import FloatArray
from meltwatch.core.errors import InputError
from meltwatch.core.states import FramePrediction
from meltwatch.core.tables.cells import escape_formula
from meltwatch.inspection.recorded_weld import get_weld_interval
from meltwatch.models.penetration.classifier import FrameClassifier, StreamClassifier

BATCH_SIZE = 16
PREFETCH_BATCH_COUNT = 4
CSV_COLUMNS = ("frame", "state", "p_ok", "time_ms", "nearest", "distance")
_CSV_HEADER_PREFIX = b"frame,state"


class ClassifiedFrame(NamedTuple):
    """A frame of a recording, with the model's prediction."""

    number: int
    time_s: float
    image: FloatArray
    """The preprocessed image, which is the network's input."""
    prediction: FramePrediction


def classify_recording(
    recording: Recording, classifier: FrameClassifier
) -> Iterator[ClassifiedFrame]:
    """Yield every stored frame, pre-roll included, with the prediction that a station would make.

    A second thread decodes and preprocesses up to PREFETCH_BATCH_COUNT batches ahead, which
    bounds the memory. The decoders and ONNX Runtime both release the GIL.
    """
    info = recording.info
    stream = StreamClassifier(classifier, info.fps)
    first_weld_frame = get_weld_interval(recording).first_frame
    has_weld_started = False
    preprocessed_frames = (
        (frame.number, frame.time_s, classifier.preprocess_frame(frame.pixels, info.bit_depth))
        for frame in recording.iter_frames()
    )

    def read_batch() -> list[tuple[int, float, FloatArray]]:
        return list(islice(preprocessed_frames, BATCH_SIZE))

    with ThreadPoolExecutor(1) as executor:
        pending_batches = deque(executor.submit(read_batch) for _ in range(PREFETCH_BATCH_COUNT))
        while batch := pending_batches.popleft().result():
            pending_batches.append(executor.submit(read_batch))
            for is_in_weld, frames in groupby(batch, lambda frame: frame[0] >= first_weld_frame):
                if is_in_weld and not has_weld_started:
                    has_weld_started = True
                    stream.start_weld()
                numbers, times_s, images = zip(*frames, strict=True)
                predictions = stream.classify_images(images, times_s)
                yield from map(ClassifiedFrame, numbers, times_s, images, predictions, strict=True)


@contextmanager
def open_frame_csv(output_path: Path) -> Generator[Callable[[ClassifiedFrame], None]]:
    """Create the CSV file of `analyze --frames`, and yield a function that writes one row."""
    _check_replaceable(output_path)
    escape_cell = cache(escape_formula)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with output_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(CSV_COLUMNS)

        def write_row(frame: ClassifiedFrame) -> None:
            prediction = frame.prediction
            writer.writerow(
                (
                    frame.number,
                    escape_cell(prediction.state),
                    f"{prediction.p_ok:.5f}",
                    f"{frame.time_s * 1000:.3f}",
                    escape_cell(prediction.nearest_class),
                    f"{prediction.distance:.4f}",
                )
            )

        yield write_row


def _check_replaceable(output_path: Path) -> None:
    """Refuse a mistyped path that would overwrite a recording, its timestamps or its labels."""
    if not output_path.is_file():
        return
    with output_path.open("rb") as file:
        prefix = file.read(len(_CSV_HEADER_PREFIX))
    if prefix not in (b"", _CSV_HEADER_PREFIX):
        raise InputError(
            f"{output_path} exists and is not a CSV file of frame states. "
            "Give --frames another path."
        )
