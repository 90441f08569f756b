"""Oversized input is rejected from its file size or header. No file here has the pixel data."""

import os
import struct
import zlib

import av
import cv2
import pytest
import tifffile

from meltwatch.camera.recordings.metadata import read_timestamps
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError
from tests.support.recordings import (
    generate_images,
    read_recording,
    save_images,
    save_native_recording,
)

IMAGES = generate_images(4)


def encode_oversized_image(suffix, side):
    """Return a 64x48 image whose header declares `side` x `side` pixels."""
    data = bytearray(cv2.imencode(suffix, IMAGES[0])[1])
    match suffix:
        case ".png":
            struct.pack_into(">II", data, 16, side, side)
            struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
        case ".jpg":
            struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
        case ".bmp":
            struct.pack_into("<ii", data, 18, side, -side)
        case ".pgm":
            data = data.replace(b"64 48", f"{side} {side}".encode(), 1)
        case ".webp":
            struct.pack_into("<I", data, 21, (side - 1) | (side - 1) << 14)
        case ".tif":
            for tag in (256, 257):
                struct.pack_into("<H", data, data.rindex(struct.pack("<HHI", tag, 3, 1)) + 8, side)
    return bytes(data)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".pgm", ".webp", ".tif"])
@pytest.mark.parametrize("number", [0, 2])
def test_oversized_image_is_rejected_from_its_header(tmp_path, suffix, number):
    side = 16000 if suffix == ".webp" else 30000
    save_images(tmp_path, IMAGES, "{}" + suffix)
    (tmp_path / f"{number}{suffix}").write_bytes(encode_oversized_image(suffix, side))
    with pytest.raises(InputError, match=rf"{number}\{suffix} is {side}x{side}.*limit"):
        read_recording(tmp_path)


@pytest.mark.parametrize("tags", [("ImageWidth", "ImageLength"), ("TileWidth", "TileLength")])
def test_oversized_tiff_page_is_rejected_from_its_header(tmp_path, tags):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, IMAGES, photometric="minisblack", tile=(16, 16), compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in tags:
            file.pages[2].tags[tag].overwrite(30000)
    with pytest.raises(InputError, match=r"frame 2 .*30000x30000.*limit"):
        read_recording(path)


@pytest.mark.parametrize("side", [12000, 30000])
@pytest.mark.parametrize(
    ("name", "codec", "suffix"),
    [("a.avi", "mjpeg", ".jpg"), ("a.mov", "png", ".png"), ("a.mkv", "mjpeg", ".jpg")],
)
def test_oversized_video_is_rejected_from_its_header(tmp_path, name, codec, suffix, side):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_mux_stream(codec, rate=30, width=side, height=side)
        packet = av.Packet(encode_oversized_image(suffix, side))
        packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, 0, 0, True
        container.mux(packet)
    with pytest.raises(InputError, match=rf"{name} .*limit"):
        open_recording(tmp_path / name)


@pytest.mark.parametrize("name", ["recording.json", "frames.csv", "frame-000000.png"])
def test_oversized_file_is_rejected_from_its_size(tmp_path, name):
    os.truncate(save_native_recording(tmp_path, IMAGES) / name, 100_000_000)
    with pytest.raises(InputError, match=rf"{name} has 100,000,000 bytes.*limit"):
        open_recording(tmp_path)


def test_frames_csv_limit_grows_with_the_image_count(tmp_path, monkeypatch):
    monkeypatch.setattr("meltwatch.camera.recordings.metadata.MAX_METADATA_BYTES", 500)
    numbers = range(0, 300 * 10**9, 10**9)
    save_native_recording(tmp_path, generate_images(300, size=(8, 8)), numbers)
    assert (tmp_path / "frames.csv").stat().st_size > 10 * 500
    assert list(read_timestamps(tmp_path)) == list(numbers)


def test_frame_number_above_the_limit_is_rejected(tmp_path):
    (save_native_recording(tmp_path, IMAGES[:1]) / "frames.csv").write_text(
        f"frame,time_s\n{10**30},0\n"
    )
    with pytest.raises(InputError, match="row 2"):
        open_recording(tmp_path)
