"""Signed frame numbers in image file names."""

import numpy as np
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError
from tests.support.recordings import generate_images, read_pixels, read_recording, save_images

IMAGES = generate_images(24, size=(8, 8))
SIGNED_TEMPLATES = [
    "img{:04d}",
    "img{}",
    "img_{:03d}",
    "img-{:03d}",
    "img{:+04d}",
    "img{:4d}",
    "{}",
    "shot12{:06d}",
    "2026-03-01 shot12{:06d}",
    "weld_C001H001S0001{:06d}",
    "2026-03-01 weld-7_{:05d}_cam-2",
]


def save_sequence(directory, stems):
    for stem, pixels in zip(stems, IMAGES, strict=False):
        save_images(directory, [pixels], f"{stem}.png")
    return directory


def format_stems(template, numbers):
    return [template.format(number) for number in numbers]


SEQUENCES = {
    **{template: format_stems(template, range(-12, 12)) for template in SIGNED_TEMPLATES},
    "equal digit counts": [f"Img{'-' * (n < 0)}{abs(n):06d}" for n in range(-3, 3)],
    "ends at trigger": format_stems("img{:04d}", range(-11, 1)),
    "one negative": format_stems("img{:04d}", range(-1, 11)),
    "only negative": format_stems("img_{:04d}", range(-20, -8)),
    "only negative, double hyphen": format_stems("img-{:04d}", range(-12, 0)),
    "only negative, no prefix": format_stems("{}", range(-12, 0)),
    "unicode minus": [f"img{n}".replace("-", "\N{MINUS SIGN}") for n in range(-3, 3)],
    "every tenth": format_stems("img{:04d}", range(-60, 60, 10)),
    "times": [f"t{n / 200}s" for n in range(-12, 12)],
    "times without leading zero": [f"t{n / 4}s" for n in range(-6, 6)],
    "only negative times": [f"t_{n / 10}s" for n in range(-9, 0)],
    "number and time": [f"img{n}_{5 * n}ms" for n in range(-6, 6)],
    "with another image": [*format_stems("img{:04d}", range(-3, 3)), "preview"],
    "separator": format_stems("img-{:03d}", range(1, 13)),
    "separator from zero": format_stems("img_-{:03d}", range(12)),
    "separator with spaces": format_stems("img - {}", range(1, 13)),
    "clock times": format_stems("2026-03-01_12-30-{:02d}", range(1, 13)),
    "two series": [f"weld{series}-{n:03d}" for series in (1, 10) for n in range(1, 7)],
}


@pytest.mark.parametrize("stems", SEQUENCES.values(), ids=SEQUENCES)
def test_images_are_read_in_acquisition_order(tmp_path, stems):
    assert np.array_equal(read_pixels(save_sequence(tmp_path, stems)), IMAGES[: len(stems)])


@pytest.mark.parametrize("template", SIGNED_TEMPLATES)
@pytest.mark.parametrize("lost", [(-7, -6), (0,), (-1, 0, 1), (5,)], ids=str)
def test_frames_are_numbered_from_the_first_image_and_keep_gaps(tmp_path, template, lost):
    counters = [counter for counter in range(-12, 12) if counter not in lost]
    frames = read_recording(save_sequence(tmp_path, format_stems(template, counters)))[1]
    assert [frame.number for frame in frames] == [counter + 12 for counter in counters]


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [
        ("separator", "read as a separator: frame 0 is img-001.png"),
        ("only negative", "read as a minus sign: frame 0 is img_-020.png"),
        ("img{:04d}", "read as a minus sign: frame 0 is img-012.png"),
    ],
)
def test_hyphen_interpretation_is_reported(tmp_path, sequence, expected):
    recording = open_recording(save_sequence(tmp_path, SEQUENCES[sequence]))
    assert expected in recording.notes[0]
    assert recording.damage_messages == []


@pytest.mark.parametrize(
    "stems",
    [format_stems(template, range(12)) for template in ("img-{:03d}", "weld-3_{}", "a - {}")],
    ids=["starts at zero", "constant field", "spaces"],
)
def test_hyphen_that_cannot_be_a_sign_is_not_reported(tmp_path, stems):
    assert open_recording(save_sequence(tmp_path, stems)).notes == []


@pytest.mark.parametrize(
    "stems",
    [
        ["img-000", "img-001", "img-002", "img003"],
        ["img-001", "img-002", "img-003", "img004", "img005"],
        ["img-001", "img-002", "img_000", "img_001"],
        ["img-001", "img-002", "img-003", "img0"],
    ],
    ids=["negative zero", "consecutive if unsigned", "two separators", "different padding"],
)
def test_contradictory_names_are_rejected(tmp_path, stems):
    with pytest.raises(InputError, match="minus sign or a separator"):
        open_recording(save_sequence(tmp_path, stems))
