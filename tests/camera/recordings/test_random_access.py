"""`Recording.read_frame` and `Recording.fingerprint`, for every supported format."""

from functools import partial

import av
import numpy as np
import pytest
import tifffile

from meltwatch.camera.recordings.images import IMAGE_SUFFIXES
from meltwatch.camera.recordings.opening import VIDEO_SUFFIXES, open_recording
from tests.support.recordings import (
    H264,
    MJPEG,
    create_gray_palette,
    generate_images,
    read_pixels,
    save_images,
    save_native_recording,
    save_video,
)

IMAGES = generate_images(24)
PAL8_OPTIONS = {"codec": "rawvideo", "pixel_format": "pal8"}
YUV420_OPTIONS = {"pixel_format": "yuv420p", "g": "10"}
MPEG2 = {"codec": "mpeg2video", "bf": "2", **YUV420_OPTIONS}
H265 = {
    "codec": "libx265",
    "preset": "ultrafast",
    "x265-params": "log-level=none:pools=none",
    **YUV420_OPTIONS,
}
VIDEO_OPTIONS_BY_FILENAME = {
    "palette.avi": PAL8_OPTIONS,
    "palette.mov": PAL8_OPTIONS,
    "palette.nut": PAL8_OPTIONS,
    "palette msrle.avi": {"codec": "msrle", "pixel_format": "pal8", "g": "10"},
    "palette png.mov": {"codec": "png", "pixel_format": "pal8"},
    "gray qtrle.mov": {"codec": "qtrle", "g": "10"},
    "gray raw.avi": {"codec": "rawvideo"},
    "bgr raw.avi": {"codec": "rawvideo", "pixel_format": "bgr24"},
    "mpeg4.avi": {"codec": "mpeg4", "bf": "2", **YUV420_OPTIONS},
    "h264 open gop.mp4": {**H264, "x264-params": "open-gop=1"},
    "h264 fragmented.mp4": {**H264, "movflags": "frag_keyframe+empty_moov"},
    "h264 rotated.mp4": {**H264, "display_rotation": (90, False, False)},
    "vp8.webm": {"codec": "libvpx", **YUV420_OPTIONS},
    "wmv2.wmv": {"codec": "wmv2", **YUV420_OPTIONS},
    "raw.y4m": {"codec": "wrapped_avframe"},
    **{f"ffv1.{suffix}": {} for suffix in ("avi", "mkv", "nut")},
    **{f"mjpeg.{suffix}": MJPEG for suffix in ("avi", "mov", "asf", "mjpeg", "mjpg")},
    **{f"mpeg2.{suffix}": MPEG2 for suffix in ("mpg", "mpeg", "ts")},
    **{f"h265.{suffix}": H265 for suffix in ("mp4", "h265", "hevc")},
    **{
        f"h264.{suffix}": H264
        for suffix in ("avi", "mkv", "mp4", "m4v", "flv", "ts", "mts", "h264", "264")
    },
}


def save_tiff_stack(path, images, **options):
    tifffile.imwrite(path, images, **options)


def save_image_sequence(path, images, suffix):
    images = np.stack([images] * 3, axis=-1) if suffix == ".ppm" else images
    save_images(path, images, "{}" + suffix)


WRITERS = {
    **{name: partial(save_video, **options) for name, options in VIDEO_OPTIONS_BY_FILENAME.items()},
    **{
        f"{suffix[1:]} images": partial(save_image_sequence, suffix=suffix)
        for suffix in IMAGE_SUFFIXES
    },
    "stack.tif": save_tiff_stack,
    "compressed stack.tiff": partial(save_tiff_stack, compression="lzw"),
    "single IFD stack.tif": partial(save_tiff_stack, imagej=True, truncate=True),
    "native": save_native_recording,
}


def get_fingerprint(path):
    with open_recording(path) as recording:
        return recording.fingerprint


def test_every_video_suffix_has_a_test_case():
    assert {"." + name.rpartition(".")[2] for name in VIDEO_OPTIONS_BY_FILENAME} >= set(
        VIDEO_SUFFIXES
    )


@pytest.mark.parametrize("name", WRITERS)
def test_random_access_equals_sequential_reading(tmp_path, name):
    WRITERS[name](tmp_path / name, IMAGES)
    expected = read_pixels(tmp_path / name)
    assert len(expected) == len(IMAGES)
    with open_recording(tmp_path / name) as recording:
        for number in [23, 23, 0, 1, *np.random.default_rng(0).permutation(24).tolist()]:
            assert np.array_equal(recording.read_frame(number).pixels, expected[number]), number


@pytest.mark.parametrize("name", WRITERS)
def test_distinct_welds_have_distinct_fingerprints(tmp_path, name):
    paths = [tmp_path / f"{seed} {name}" for seed in range(2)]
    for seed, path in enumerate(paths):
        WRITERS[name](path, generate_images(seed=seed))
    assert get_fingerprint(paths[0]) != get_fingerprint(paths[1])


def test_short_welds_between_black_frames_have_distinct_fingerprints(tmp_path):
    for seed in range(2):
        images = np.zeros_like(IMAGES)
        images[6:10] = generate_images(4, seed)
        save_images(tmp_path / str(seed), images)
    assert get_fingerprint(tmp_path / "0") != get_fingerprint(tmp_path / "1")


def test_random_access_uses_the_palette_of_the_requested_frame(tmp_path):
    path = tmp_path / "weld.avi"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("rawvideo", rate=30)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 64, 48, "pal8"
        for number, pixels in enumerate(IMAGES):
            offset = number // 5
            indexed = (pixels + offset, np.roll(create_gray_palette(), offset, axis=0))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(indexed, "pal8")))
    with open_recording(path) as recording:
        for number in (23, 7, 8, 9, 10, 11, 2, 15, 14):
            assert np.array_equal(recording.read_frame(number).pixels, IMAGES[number]), number
