import av
import cv2
import numpy as np
import pytest
import tifffile

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError
from tests.support.recordings import (
    create_gray_palette,
    generate_images,
    read_pixels,
    read_recording,
    save_images,
    save_video,
    stack_pixels,
    truncate_file,
)

IMAGES = generate_images()
IMAGES_UINT16 = IMAGES.astype(np.uint16)


@pytest.mark.parametrize(
    "name", ["frame{}.png", "FRAME {}.PNG", "焊缝 {}.bmp", "{}.TIF", "Naht 1.5 ü_{}.pgm"]
)
def test_images_are_read_in_natural_order_and_system_files_are_ignored(tmp_path, name):
    directory = save_images(tmp_path / "сварка 1", IMAGES, name)
    for system_file in ("Thumbs.db", "._" + name.format(0), ".DS_Store", "notes.txt"):
        (directory / system_file).write_bytes(b"system_file")
    recording, frames = read_recording(directory)
    assert np.array_equal(stack_pixels(frames), IMAGES)
    assert (len(recording), recording.damage_messages, recording.truncated) == (12, [], False)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("gray", [IMAGES, IMAGES_UINT16 * 257], ids=["8", "16"])
def test_gray_image_saved_as_rgb_keeps_its_values(tmp_path, suffix, channels, gray):
    opaque = np.full_like(gray, np.iinfo(gray.dtype).max)
    rgb = np.stack([gray, gray, gray, opaque][:channels], axis=-1)
    assert np.array_equal(read_pixels(save_images(tmp_path, rgb, "{}." + suffix)), gray)


@pytest.mark.parametrize(
    ("frames", "bit_depth"),
    [
        (IMAGES_UINT16, 8),
        (IMAGES_UINT16 << 2, 10),
        (IMAGES_UINT16 << 4, 12),
        ((IMAGES / 255 * 4095).round().astype(np.uint16), 12),
        (IMAGES_UINT16 << 8, 16),
        (IMAGES_UINT16 * 257, 16),
        (IMAGES_UINT16 // 8 << 4, 12),
        (IMAGES_UINT16 // 32 * 257, 16),
    ],
    ids=["8", "10", "12", "12 full", "16 shifted", "16", "12 dark", "16 dark"],
)
def test_bit_depth_of_16_bit_file_is_inferred_from_its_values(tmp_path, frames, bit_depth):
    frames = np.concatenate([frames[:1] * 0, frames])
    recording, decoded = read_recording(save_images(tmp_path, frames))
    assert recording.info.bit_depth == bit_depth
    assert np.array_equal(stack_pixels(decoded), frames)


def test_value_above_inferred_bit_depth_is_rejected(tmp_path):
    frames = generate_images(64).astype(np.uint16) << 4
    frames[1, 0, 0] = 60000
    with pytest.raises(InputError, match=r"frame1\.png has the value 60000"):
        read_recording(save_images(tmp_path, frames))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
@pytest.mark.parametrize(("number", "truncated"), [(0, False), (5, False), (11, True)])
def test_truncated_image_is_a_lost_frame(tmp_path, suffix, number, truncated):
    truncate_file(save_images(tmp_path, IMAGES, "f{}." + suffix) / f"f{number}.{suffix}", 0.8)
    recording, frames = read_recording(tmp_path)
    assert [frame.number for frame in frames] == [n for n in range(12) if n != number]
    assert f"f{number}.{suffix}" in recording.damage_messages[0]
    assert recording.truncated == truncated


def test_size_mismatch_error_names_the_file_and_both_sizes(tmp_path):
    with pytest.raises(InputError, match=r"frame1\.png is 32x48.*64x48"):
        read_recording(save_images(tmp_path, [IMAGES[0], IMAGES[1, :, :32]]))


def test_float_pixels_are_rejected(tmp_path):
    with pytest.raises(InputError, match="float32"):
        read_recording(save_images(tmp_path, IMAGES.astype(np.float32), "{}.tif"))


STACK_WRITERS = {
    "plain": lambda path, frames: tifffile.imwrite(path, frames),
    "big": lambda path, frames: tifffile.imwrite(path, frames, bigtiff=True, byteorder=">"),
    "imagej": lambda path, frames: tifffile.imwrite(path, frames, imagej=True),
    "imagej past 4 GB": lambda path, frames: tifffile.imwrite(
        path, frames, imagej=True, truncate=True, byteorder=">"
    ),
    "lzw": lambda path, frames: cv2.imwritemulti(str(path), list(frames)),
    "rgb": lambda path, frames: tifffile.imwrite(path, np.stack([frames] * 3, axis=-1)),
}


@pytest.mark.parametrize("save_stack", STACK_WRITERS.values(), ids=STACK_WRITERS)
@pytest.mark.parametrize(
    ("frames", "bit_depth"), [(IMAGES, 8), (IMAGES_UINT16 << 4, 12)], ids=["8", "12"]
)
def test_tiff_stack_has_one_frame_per_page(tmp_path, save_stack, frames, bit_depth):
    save_stack(tmp_path / "weld.tif", frames)
    recording, decoded = read_recording(tmp_path / "weld.tif")
    assert np.array_equal(stack_pixels(decoded), frames)
    assert (recording.info.bit_depth, recording.truncated) == (bit_depth, False)


@pytest.mark.parametrize("save_stack", STACK_WRITERS.values(), ids=STACK_WRITERS)
def test_truncated_tiff_stack_is_flagged_rejected_or_complete(tmp_path, save_stack):
    path = tmp_path / "weld.tif"
    for fraction in [*np.linspace(0, 0.98, 15), 0.99, 0.999]:
        save_stack(path, IMAGES)
        truncate_file(path, fraction)
        try:
            recording, frames = read_recording(path)
        except InputError:
            continue
        assert recording.truncated or np.array_equal(stack_pixels(frames), IMAGES)


INVERTED_COLORMAP = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
TIFF_LAYOUTS = {
    "palette": (IMAGES, ~IMAGES, {"photometric": "palette", "colormap": INVERTED_COLORMAP}),
    "white at 0": (IMAGES_UINT16 * 257, ~(IMAGES_UINT16 * 257), {"photometric": "miniswhite"}),
    "planes": (
        IMAGES_UINT16 * 257,
        np.stack([IMAGES_UINT16 * 257] * 3, axis=1),
        {"photometric": "rgb", "planarconfig": "separate"},
    ),
    "packed": (IMAGES_UINT16 << 4, IMAGES_UINT16 << 4, {"bitspersample": 12}),
    "zstd": (IMAGES, IMAGES, {"compression": "zstd"}),
}


@pytest.mark.parametrize(("gray", "stored", "options"), TIFF_LAYOUTS.values(), ids=TIFF_LAYOUTS)
def test_tiff_has_equal_values_in_a_stack_and_in_a_directory(tmp_path, gray, stored, options):
    tifffile.imwrite(tmp_path / "stack.tif", stored, **options)
    (tmp_path / "directory").mkdir()
    for number, pixels in enumerate(stored):
        tifffile.imwrite(tmp_path / "directory" / f"{number}.tif", pixels, **options)
    for name in ("stack.tif", "directory"):
        assert np.array_equal(read_pixels(tmp_path / name), gray)


def test_single_page_tiff_with_stack_description_is_one_frame(tmp_path):
    for number, pixels in enumerate(IMAGES):
        description = "ImageJ=1.54f\nimages=12\n"
        tifffile.imwrite(tmp_path / f"{number}.tif", pixels, description=description, metadata=None)
    assert np.array_equal(read_pixels(tmp_path), IMAGES)


def test_tiff_with_thumbnail_is_one_frame(tmp_path):
    for number, pixels in enumerate(IMAGES):
        tifffile.imwrite(tmp_path / f"{number}.tif", pixels)
        tifffile.imwrite(tmp_path / f"{number}.tif", pixels[::4, ::4], append=True, subfiletype=1)
    assert np.array_equal(read_pixels(tmp_path), IMAGES)


@pytest.mark.parametrize(
    ("stems", "numbers"),
    [
        ([f"f{n}" for n in (*range(1, 7), *range(21, 27))], [*range(6), *range(20, 26)]),
        ([f"f{n:04d}" for n in range(0, 120, 10)], range(12)),
        ([f"f{n}" for n in (*range(11), 20260301)], range(12)),
        ([f"t {n / 200} s" for n in range(12)], range(12)),
        ([f"weld 1.{n}" for n in range(12)], range(12)),
    ],
    ids=["images missing", "every tenth", "no counter", "times", "counter after a point"],
)
def test_file_names_determine_order_and_gaps(tmp_path, stems, numbers):
    for stem, pixels in zip(stems, IMAGES, strict=True):
        save_images(tmp_path, [pixels], f"{stem}.png")
    frames = read_recording(tmp_path)[1]
    assert np.array_equal(stack_pixels(frames), IMAGES)
    assert [frame.number for frame in frames] == list(numbers)


def test_frames_duplicated_in_two_formats_are_rejected(tmp_path):
    save_images(save_images(tmp_path, IMAGES), IMAGES, "frame{}.bmp")
    with pytest.raises(InputError, match=r"twice, such as frame0\.bmp and frame0\.png"):
        open_recording(tmp_path)


def test_fps_from_reports_the_frame_rate_source(tmp_path):
    directory, video = save_images(tmp_path / "a", IMAGES), save_video(tmp_path / "a.mkv", IMAGES)
    for path, options, expected in [
        (directory, {}, (200, "default")),
        (video, {}, (30, "file")),
        (video, {"fallback_fps": 100}, (100, "card")),
        (video, {"fps": 50, "fallback_fps": 100}, (50, "option")),
    ]:
        recording, frames = read_recording(path, **options)
        assert (recording.info.fps, recording.fps_from) == expected
        assert frames[10].time_s == pytest.approx(10 / expected[0])


def test_fingerprint_depends_only_on_content(tmp_path):
    def get_fingerprint(path):
        with open_recording(path) as recording:
            return recording.fingerprint

    original = get_fingerprint(save_images(tmp_path / "a", IMAGES))
    assert get_fingerprint(save_images(tmp_path / "b", IMAGES_UINT16 << 4, "{}.tif")) == original
    assert get_fingerprint(save_video(tmp_path / "c.mkv", IMAGES)) == original
    assert get_fingerprint(save_images(tmp_path / "d", generate_images(seed=1))) != original


def test_invalid_path_or_fps_is_rejected(tmp_path):
    save_images(tmp_path / "set" / "weld", IMAGES)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("Some text.\n" * 500)
    for name, message in [
        ("missing", "no recording at"),
        ("empty", "contains no images"),
        ("set", "Give one of them"),
        ("notes.txt", "is not supported"),
    ]:
        with pytest.raises(InputError, match=message):
            open_recording(tmp_path / name)
    with pytest.raises(InputError, match="above 0"):
        open_recording(tmp_path / "set" / "weld", fps=float("nan"))


DISPLAY_COLORMAP = (np.random.default_rng(0).integers(0, 256, (3, 256)) * 257).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [{"photometric": "palette", "colormap": DISPLAY_COLORMAP}, {"photometric": "miniswhite"}],
    ids=["color table", "inverting table"],
)
@pytest.mark.parametrize("name", ["stack.tif", "directory"])
def test_imagej_lookup_table_is_ignored(tmp_path, name, options):
    options = {"description": "ImageJ=1.54f\nimages=12\n", "metadata": None, **options}
    tifffile.imwrite(tmp_path / "stack.tif", IMAGES, **options)
    (tmp_path / "directory").mkdir()
    for number, pixels in enumerate(IMAGES):
        tifffile.imwrite(tmp_path / "directory" / f"{number}.tif", pixels, **options)
    assert np.array_equal(read_pixels(tmp_path / name), IMAGES)


@pytest.mark.parametrize("suffix", ["png", "bmp"])
def test_palette_of_other_formats_is_applied(tmp_path, suffix):
    encoder = av.CodecContext.create(suffix, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "pal8"
    frame = av.VideoFrame.from_ndarray((~IMAGES[0], create_gray_palette()[::-1].copy()), "pal8")
    (tmp_path / f"0.{suffix}").write_bytes(bytes(encoder.encode(frame)[0]))
    assert np.array_equal(read_pixels(tmp_path), IMAGES[:1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_matches_opencv(tmp_path, orientation):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, IMAGES, extratags=[(274, "H", 1, orientation, False)])
    expected = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH)
    assert np.array_equal(read_pixels(path)[0], expected)
