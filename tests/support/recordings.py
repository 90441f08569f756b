"""Test images, and functions that save and read them in each recording format."""

from fractions import Fraction

import av
import cv2
import numpy as np

from meltwatch.camera.frame import Frame, SourceInfo
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter

H264 = {"codec": "libx264", "pixel_format": "yuv420p", "crf": "4", "g": "10", "sc_threshold": "0"}
MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p", "qmin": "1", "qmax": "1"}


def generate_images(count=12, seed=0, size=(64, 48)):
    """Return `count` distinct, smooth uint8 images that span 0 to 255."""
    coarse = np.random.default_rng(seed).integers(-60, 315, (count, 6, 8)).astype(np.float32)
    return np.stack([cv2.resize(grid, size) for grid in coarse]).clip(0, 255).astype(np.uint8)


def save_images(directory, images, name_template="frame{}.png"):
    directory.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(images):
        path = directory / name_template.format(number)
        path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
    return directory


def save_video(
    path,
    images,
    codec="ffv1",
    pixel_format="gray",
    rate=30,
    timestamps=None,
    movflags=None,
    display_rotation=None,
    **codec_options,
):
    """Encode `images`. `display_rotation` is (degrees counter-clockwise, hflip, vflip)."""
    muxer_options = {"movflags": movflags} if movflags else {}
    with av.open(str(path), "w", container_options=muxer_options) as container:
        stream = container.add_stream(codec, rate=rate, options=codec_options)
        stream.cctx.height, stream.cctx.width = images[0].shape
        stream.cctx.pix_fmt = pixel_format
        if display_rotation:
            degrees, hflip, vflip = display_rotation
            stream.set_display_rotation(degrees, hflip=hflip, vflip=vflip)
        for timestamp, pixels in zip(timestamps or range(len(images)), images, strict=True):
            frame = create_video_frame(pixels, pixel_format)
            frame.pts, frame.time_base = timestamp, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def create_video_frame(pixels, pixel_format):
    if pixels.dtype == np.uint16 or pixel_format == "gray":
        return av.VideoFrame.from_ndarray(pixels, pixel_format)
    if pixel_format == "pal8":
        return av.VideoFrame.from_ndarray((pixels, create_gray_palette()), "pal8")
    frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), "rgb24")
    is_full_range = pixel_format.startswith(("yuvj", "bgr", "rgb"))
    return frame.reformat(format=pixel_format, dst_color_range="JPEG" if is_full_range else "MPEG")


def create_gray_palette():
    """Return the ARGB palette that maps each index to the same gray value."""
    values = np.arange(256, dtype=np.uint8)
    return np.stack([np.full_like(values, 255), values, values, values], axis=1)


def save_native_recording(directory, images, numbers=None, **source_fields):
    """Write `images` in the native format."""
    height, width = images[0].shape
    source = SourceInfo("genicam", "test", width, height, **{"fps": 500.0, **source_fields})
    with RecordingWriter(directory, source) as writer:
        for number, pixels in zip(numbers or range(len(images)), images, strict=True):
            writer.write_frame(Frame(pixels, number, 3 + number / source.fps))
    return directory


def read_recording(path, **options):
    """Return the recording, read to its end and closed, and its frames."""
    with open_recording(path, **options) as recording:
        return recording, list(recording.iter_frames())


def read_pixels(path):
    return stack_pixels(read_recording(path)[1])


def stack_pixels(frames):
    return np.stack([frame.pixels for frame in frames])


def truncate_file(path, fraction):
    """Truncate the file to `fraction` of its size."""
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
