"""Phantom, Photron, NorPix and NumPy files."""

import os
import struct
import tracemalloc
import zipfile
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError, UnsupportedFormatError
from meltwatch.datasets.welds.dataset import open_dataset
from tests.support.camera_files import (
    CAMERA_WRITERS,
    CINE_SETUP_BYTES,
    CINE_SETUP_OFFSET,
    get_data_path,
    save_cine,
    save_npy,
    save_photron,
    save_recording_file,
    save_seq,
)
from tests.support.recordings import generate_images, read_pixels, read_recording, stack_pixels

IMAGES = generate_images()
IMAGES_12_BIT = IMAGES.astype(np.uint16) * 16 + 5
RGB_IMAGES = np.stack([generate_images(seed=seed) for seed in range(3)], axis=-1)
RGB_LUMA = np.stack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in RGB_IMAGES])
ALL_SUFFIXES = (*CAMERA_WRITERS, ".npy")
requires_data = pytest.mark.skipif(
    "MELTWATCH_DATA" not in os.environ, reason="MELTWATCH_DATA is not set"
)


def get_sample_path(name):
    return Path(os.environ["MELTWATCH_DATA"], "high-speed", name)


def decode_with_ffmpeg(path, pixel_format):
    with av.open(path) as container:
        return np.stack([frame.to_ndarray(format=pixel_format) for frame in container.decode()])


@requires_data
@pytest.mark.parametrize(
    ("name", "shape", "fps", "bit_depth", "maximum", "mean"),
    [
        ("cine_781.cine", (15, 256, 256), 90_000, 12, 3028, 2698.68),
        ("sample_norpix6.seq", (6, 32, 36), 10, 8, 247, 124.67),
        ("beam.cihx", (4, 80, 1024), 50_000, 12, 4095, 769.02),
        ("beam.mraw", (4, 80, 1024), 50_000, 12, 4095, 769.02),
    ],
)
def test_real_file_matches_reference_values(name, shape, fps, bit_depth, maximum, mean):
    recording, frames = read_recording(get_sample_path(name))
    assert stack_pixels(frames).shape == shape
    assert recording.info.fps == fps
    assert recording.info.bit_depth == bit_depth
    assert not recording.truncated
    assert frames[0].pixels.max() == maximum
    assert frames[0].pixels.mean() == pytest.approx(mean, abs=0.005)


@requires_data
def test_real_cine_matches_ffmpeg():
    path = get_sample_path("cine_781.cine")
    assert np.array_equal(read_pixels(path), decode_with_ffmpeg(path, "gray16le") >> 4)


@pytest.mark.parametrize("suffix", ALL_SUFFIXES)
@pytest.mark.parametrize(("images", "bit_depth"), [(IMAGES, 8), (IMAGES_12_BIT, 12)])
def test_sequential_and_random_access_return_stored_pixels(tmp_path, suffix, images, bit_depth):
    path = save_recording_file(tmp_path / f"焊缝 1{suffix}", images, bit_depth=bit_depth)
    order = np.random.default_rng(0).permutation(len(images))
    with open_recording(path) as recording:
        assert np.array_equal(stack_pixels(recording.iter_frames()), images)
        assert np.array_equal(stack_pixels(map(recording.read_frame, order)), images[order])
        assert not recording.truncated


@pytest.mark.parametrize("suffix", CAMERA_WRITERS)
def test_dark_recording_keeps_stated_bit_depth(tmp_path, suffix):
    path = save_recording_file(tmp_path / f"weld{suffix}", IMAGES_12_BIT >> 5, bit_depth=12)
    assert read_recording(path)[0].info.bit_depth == 12


@pytest.mark.parametrize("suffix", CAMERA_WRITERS)
@pytest.mark.parametrize(("fps", "expected"), [(None, (90_000, "file")), (50, (50, "option"))])
def test_stated_rate_ranks_between_option_and_card(tmp_path, suffix, fps, expected):
    path = save_recording_file(tmp_path / f"weld{suffix}", IMAGES, fps=90_000)
    recording, _ = read_recording(path, fps=fps, fallback_fps=200)
    assert (recording.info.fps, recording.fps_from) == expected
    assert recording.frame_rate_faults == []


@pytest.mark.parametrize("suffix", CAMERA_WRITERS)
def test_decimated_file_is_ok_only_with_explicit_rate(tmp_path, suffix, run_command):
    images = np.random.default_rng(0).integers(150, 157, (20, 32, 32), np.uint8)
    options = {"step": 5} if "cih" in suffix else {"times_s": np.arange(20) / 200}
    path = save_recording_file(tmp_path / f"weld{suffix}", images, fps=1000, **options)
    assert "1000 frames/s, but its frames are spaced at 200" in run_command("analyze", path)[1]
    assert "\nnot_decidable" in run_command("analyze", path)[1]
    assert "\nok" in run_command("analyze", path, "--fps", 200)[1]


@pytest.mark.parametrize("save_file", [save_cine, save_seq])
def test_timestamp_gap_counts_as_lost_frames(tmp_path, save_file):
    numbers = [*range(6), *range(10, 16)]
    path = tmp_path / ("weld.cine" if save_file is save_cine else "weld.seq")
    with open_recording(save_file(path, IMAGES, times_s=np.array(numbers) / 1000)) as recording:
        assert recording.frame_numbers == numbers
        assert np.array_equal(recording.read_frame(10).pixels, IMAGES[6])
        assert recording.frame_rate_faults == []


@pytest.mark.parametrize(
    ("name", "images", "options", "expected"),
    [
        ("a.cine", IMAGES, {"times_s": []}, IMAGES),
        ("a.cine", IMAGES_12_BIT, {"packed_bits": 12}, IMAGES_12_BIT),
        ("a.cine", RGB_IMAGES, {"cfa": 3}, RGB_LUMA),
        ("a.cine", IMAGES, {"flip_x": 1}, IMAGES[:, :, ::-1]),
        ("a.cine", IMAGES, {"flip_y": 1}, IMAGES[:, ::-1]),
        ("a.cine", IMAGES, {"rotate": -90}, IMAGES[:, ::-1].transpose(0, 2, 1)),
        ("a.cihx", IMAGES_12_BIT, {"bit_depth": 12, "packed": True}, IMAGES_12_BIT),
        ("a.cih", IMAGES_12_BIT << 4, {"bit_depth": 12, "side": "Higher"}, IMAGES_12_BIT),
        ("a.cih", RGB_IMAGES, {}, RGB_LUMA),
        ("a.seq", IMAGES[..., :61], {}, IMAGES[..., :61]),
        ("a.seq", IMAGES, {"times_s": [0] * 12}, IMAGES),
        ("a.seq", RGB_IMAGES[..., ::-1], {"image_format": 200}, RGB_LUMA),
        ("a.npy", np.asfortranarray(IMAGES), {}, IMAGES),
        ("a.npy", IMAGES_12_BIT.astype(">u2"), {}, IMAGES_12_BIT),
        ("a.npy", IMAGES / 255, {}, IMAGES.astype(np.uint16) * 257),
        ("a.npy", IMAGES[0], {}, IMAGES[:1]),
    ],
)
def test_format_variant_is_converted(tmp_path, name, images, options, expected):
    path = save_recording_file(tmp_path / name, images, **options)
    assert np.array_equal(read_pixels(path), expected)


def test_packed_10_bit_cine_is_linearized(tmp_path):
    codes = np.tile(np.array([64, 200, 1014, 1023], np.uint16), (2, 8, 2))
    recording, frames = read_recording(save_cine(tmp_path / "a.cine", codes, packed_bits=10))
    assert frames[0].pixels[0, :4].tolist() == pytest.approx([64, 204, 4064, 4095], abs=2)
    assert recording.info.bit_depth == 12


@pytest.mark.parametrize("cfa", [3, 4])
def test_bayer_cine_matches_ffmpeg(tmp_path, cfa):
    mosaic = np.tile(np.array([[200, 20], [90, 140]], np.uint8), (2, 8, 8))
    path = save_cine(tmp_path / "a.cine", mosaic, compression=2, cfa=cfa)
    expected = cv2.cvtColor(decode_with_ffmpeg(path, "rgb24")[0], cv2.COLOR_RGB2GRAY)
    assert read_pixels(path)[0, 4:12, 4:12].mean() == pytest.approx(
        expected[4:12, 4:12].mean(), abs=1
    )


@pytest.mark.parametrize("suffix", ALL_SUFFIXES)
def test_truncation_at_any_offset_is_detected(tmp_path, suffix):
    path = save_recording_file(tmp_path / f"weld{suffix}", IMAGES)
    data = get_data_path(path).read_bytes()
    for missing_bytes in (1, IMAGES[0].nbytes, IMAGES[0].nbytes + 8, IMAGES[:7].nbytes + 99):
        get_data_path(path).write_bytes(data[:-missing_bytes])
        recording, frames = read_recording(path)
        assert recording.truncated
        assert np.array_equal(stack_pixels(frames), IMAGES[: len(frames)])
    for size in (0, 3, 50, 700, 2000):
        get_data_path(path).write_bytes(data[:size])
        with pytest.raises(InputError, match="Copy it again"):
            open_recording(path)


@pytest.mark.parametrize("suffix", ALL_SUFFIXES)
def test_damaged_header_raises_only_input_error(tmp_path, suffix):
    path = save_recording_file(tmp_path / f"weld{suffix}", IMAGES[:3, :8, :8])
    data, rng = path.read_bytes(), np.random.default_rng(0)
    fields = {".cine": [*range(84), *range(224, 228), *range(-280, 0)], ".seq": range(548, 624)}
    rejected_count = 0
    for offset in rng.choice(fields.get(suffix, range(min(len(data), 600))), 150):
        damaged = bytearray(data)
        damaged[offset] = rng.choice([0, 1, 127, 255])
        path.write_bytes(damaged)
        try:
            read_recording(path)
        except InputError:
            rejected_count += 1
    assert rejected_count > 0


def test_seq_with_huge_bit_depth_is_rejected(tmp_path):
    with pytest.raises(InputError, match="bit depth 1000"):
        open_recording(save_seq(tmp_path / "weld.seq", IMAGES, bit_depth=1000))


def test_cine_with_empty_tagged_block_is_read(tmp_path):
    path = save_cine(tmp_path / "weld.cine", IMAGES)
    data = bytearray(path.read_bytes())
    struct.pack_into("<IHH", data, CINE_SETUP_OFFSET + CINE_SETUP_BYTES, 0, 1005, 1)
    path.write_bytes(data)
    assert np.array_equal(read_pixels(path), IMAGES)


@pytest.mark.parametrize("suffix", ALL_SUFFIXES)
def test_memory_does_not_grow_with_file_size(tmp_path, suffix):
    images = np.ones((100, 256, 256), np.uint8)
    path = save_recording_file(tmp_path / f"weld{suffix}", images)
    open_recording(path).close()  # Imports the reader.
    tracemalloc.start()
    try:
        with open_recording(path) as recording:
            assert sum(1 for _ in recording.iter_frames()) == 100
        assert tracemalloc.get_traced_memory()[1] < images.nbytes / 10
    finally:
        tracemalloc.stop()


def test_pickled_npy_is_not_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    path = save_npy(tmp_path / "weld.npy", np.full((2, 8, 8), Marker()))
    with pytest.raises(InputError, match="dtype object"):
        open_recording(path)
    assert not (tmp_path / "unpickled").exists()


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("frames.npy", IMAGES.tobytes())


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("a.npz", write_archive),
        ("a.npy", write_archive),
        ("a.cine", write_archive),
        ("a.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n" + IMAGES.tobytes())),
        ("a.raw", IMAGES.tofile),
        ("a.gif", lambda path: cv2.imwrite(path, RGB_IMAGES[0])),
        ("flir.seq", lambda path: path.write_bytes(b"FFF\0" + bytes(9000))),
        ("jpeg.seq", lambda path: save_seq(path, IMAGES, compression=1)),
        ("bayer.seq", lambda path: save_seq(path, IMAGES, image_format=101)),
        ("jpeg.cine", lambda path: save_cine(path, IMAGES, compression=1)),
    ],
)
def test_unsupported_format_names_export_formats(tmp_path, name, write_file):
    write_file(tmp_path / name)
    with pytest.raises(UnsupportedFormatError, match=f"{name} is not supported.*TIFF stack"):
        open_recording(tmp_path / name)


@pytest.mark.parametrize(("kept", "missing"), [("a.cihx", "a.mraw"), ("a.mraw", "a.cihx")])
def test_missing_photron_file_is_named(tmp_path, kept, missing):
    save_photron(tmp_path / "a.cihx", IMAGES)
    (tmp_path / missing).unlink()
    with pytest.raises(InputError, match=f"Copy {missing}"):
        open_recording(tmp_path / kept)


def test_dataset_finds_each_recording_once(tmp_path):
    (tmp_path / "f").mkdir()
    names = ["a.cine", "b.seq", "c.cihx", "d.cih", "e.npy"]
    for name in [*names, "f/f.cihx", "c.cih"]:
        save_recording_file(tmp_path / name, IMAGES)
    save_npy(tmp_path / "background.npy", IMAGES[0])
    save_photron(tmp_path / "sidecar.cihx", IMAGES, file_format="Avi")
    (tmp_path / "sidecar.mraw").unlink()
    rows = "".join(f"{name},,,good\n" for name in ("a", "B.SEQ", "c.mraw", "d", "e", "f"))
    (tmp_path / "labels.csv").write_text("weld,start,end,label\n" + rows)
    dataset = open_dataset(tmp_path, verify=True)
    assert [(weld.name, weld.labels) for weld in dataset.welds] == [
        (name, {"good"}) for name in [*names, "f"]
    ]
    assert dataset.fps == 1000


def test_class_directory_counts_photron_recording_of_its_name_once(tmp_path):
    (tmp_path / "good").mkdir()
    save_photron(tmp_path / "good" / "good.cihx", IMAGES)
    assert [weld.name for weld in open_dataset(tmp_path).welds] == ["good/good.cihx"]


def test_label_of_unsupported_file_reports_its_format(tmp_path):
    write_archive(tmp_path / "a.npz")
    (tmp_path / "labels.csv").write_text("weld,start,end,label\na.npz,,,good\n")
    with pytest.raises(UnsupportedFormatError, match=r"a\.npz"):
        open_dataset(tmp_path)
