import subprocess
import sys

import cv2
import numpy as np
import pytest

from meltwatch.camera.frame import Frame, SourceInfo
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.core.errors import InputError
from tests.support.recordings import (
    generate_images,
    read_recording,
    save_native_recording,
    stack_pixels,
)

IMAGES = generate_images(4)
INFO = SourceInfo("simulated", "test", 64, 48, 200.0)
INFINITE_WRITER_SCRIPT = """
import itertools, pathlib, sys, numpy
from meltwatch.camera.frame import Frame, SourceInfo
from meltwatch.camera.recordings.writer import RecordingWriter
writer = RecordingWriter(pathlib.Path(sys.argv[1]), SourceInfo("genicam", "", 64, 48, 200.0))
for number in itertools.count():
    writer.write_frame(Frame(numpy.full((48, 64), number % 256, numpy.uint8), number, number / 200))
    if number == 20:
        print(flush=True)
"""


def test_frames_and_metadata_round_trip(tmp_path):
    images_uint16 = IMAGES.astype(np.uint16)
    source_fields = {"bit_depth": 12, "simulated": True, "power_w": 900.0, "speed_mm_s": 20.0}
    source_fields["settings"] = {"pixel_format": "Mono12", "exposure_us": 80.0}
    recording, frames = read_recording(
        save_native_recording(tmp_path, images_uint16, [7, 8, 12, 13], **source_fields), fps=30
    )
    assert np.array_equal(stack_pixels(frames), images_uint16)
    assert [frame.number for frame in frames] == [0, 1, 5, 6]
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.002, 0.01, 0.012])
    assert recording.info == SourceInfo("recording", tmp_path.name, 64, 48, 500, **source_fields)
    assert (len(recording), recording.fps_from, recording.truncated) == (7, "timestamps", False)
    assert np.array_equal(recording.read_frame(5).pixels, images_uint16[2])
    with pytest.raises(InputError, match="no frame 3"):
        recording.read_frame(3)


def test_metadata_can_be_set_until_close(tmp_path):
    with RecordingWriter(tmp_path, INFO) as writer:
        writer.write_frame(Frame(IMAGES[0], 0, 0))
        writer.thinned, writer.weld_metadata = (
            True,
            {"first_frame": 0, "program": {"speed_mm_s": None}},
        )
    recording = open_recording(tmp_path)
    assert (recording.thinned, recording.weld_metadata) == (True, writer.weld_metadata)


def test_killed_writer_leaves_a_readable_truncated_recording(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", INFINITE_WRITER_SCRIPT, tmp_path], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        child.kill()
    recording, frames = read_recording(tmp_path)
    assert recording.truncated
    assert len(frames) == len(recording) > 20
    assert all((frame.pixels == frame.number % 256).all() for frame in frames)


def test_images_may_be_edited_and_renamed_by_other_tools(tmp_path):
    save_native_recording(tmp_path, IMAGES, [0, 1, 5, 6])
    for index, path in enumerate(sorted(tmp_path.glob("*.png"))):
        images_uint16 = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[:, :32].astype(np.uint16) << 4
        cv2.imwrite(str(tmp_path / f"image{index + 8}.tif"), images_uint16)
        path.unlink()
    recording, frames = read_recording(tmp_path)
    assert (recording.info.width, recording.info.bit_depth) == (32, 12)
    assert [frame.number for frame in frames] == [0, 1, 5, 6]
    assert np.array_equal(stack_pixels(frames) >> 4, IMAGES[..., :32])


@pytest.mark.parametrize(("number", "truncated"), [(1, False), (3, True)])
def test_missing_image_is_a_lost_frame(tmp_path, number, truncated):
    (save_native_recording(tmp_path, IMAGES) / f"frame-00000{number}.png").unlink()
    recording, frames = read_recording(tmp_path)
    assert (len(recording), len(frames), recording.truncated) == (4, 3, truncated)


def test_truncated_frames_csv_marks_recording_truncated(tmp_path):
    times = save_native_recording(tmp_path, IMAGES) / "frames.csv"
    times.write_bytes(times.read_bytes()[:-5])
    assert open_recording(tmp_path).truncated


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("recording.json", '{"version": 2, "new": 1}', "format version 2"),
        ("recording.json", '{"fps": 2', r"recording\.json is damaged"),
        ("frames.csv", "frame,time_s\n1,0\n0,1\n", "row 3"),
        ("extra.png", "", r"extra\.png is not in frames\.csv"),
    ],
)
def test_inconsistent_metadata_is_rejected(tmp_path, file, text, message):
    (save_native_recording(tmp_path, IMAGES) / file).write_text(text)
    with pytest.raises(InputError, match=message):
        open_recording(tmp_path)


def test_writer_rejects_non_empty_directory(tmp_path):
    with pytest.raises(InputError, match="not empty"):
        RecordingWriter(save_native_recording(tmp_path, IMAGES), INFO)


def test_images_renamed_with_signed_numbers_keep_their_order(tmp_path):
    save_native_recording(tmp_path, IMAGES)
    for counter, path in enumerate(sorted(tmp_path.glob("*.png")), start=-2):
        path.rename(tmp_path / f"img{counter:04d}.png")
    assert np.array_equal(stack_pixels(read_recording(tmp_path)[1]), IMAGES)
