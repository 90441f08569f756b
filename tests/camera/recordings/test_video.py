import av
import numpy as np
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError
from tests.support.recordings import (
    H264,
    MJPEG,
    generate_images,
    read_pixels,
    read_recording,
    save_video,
    stack_pixels,
    truncate_file,
)

IMAGES = generate_images(30)
VIDEOS = {
    "ffv1.mkv": {},
    "ffv1.avi": {},
    "limited.mkv": {"pixel_format": "yuv420p"},
    "rgb.mkv": {"pixel_format": "bgr0"},
    "fast.mkv": {"rate": 600},
    "mjpeg.avi": MJPEG,
    "mjpeg.mov": MJPEG,
    "h264.mp4": H264,
    "h264 indexed first.mp4": {**H264, "movflags": "faststart"},
    "h264.mkv": H264,
    "h264.avi": H264,
    "h264 in fragments.mp4": {**H264, "movflags": "frag_keyframe+empty_moov"},
    "h264.flv": H264,
    "mjpeg.asf": MJPEG,
    "ffv1.nut": {},
}
UNINDEXED_STREAMS = {"elementary.h264": H264, "elementary.mjpeg": MJPEG, "stream.ts": H264}


def compute_max_mean_error(frames):
    return max(np.abs(frame.pixels.astype(int) - IMAGES[frame.number]).mean() for frame in frames)


@pytest.mark.parametrize(
    ("name", "options"), (VIDEOS | UNINDEXED_STREAMS).items(), ids=VIDEOS | UNINDEXED_STREAMS
)
def test_decoded_frames_match_encoded_images(tmp_path, name, options):
    with open_recording(save_video(tmp_path / name, IMAGES, **options)) as recording:
        frames = list(recording.iter_frames())
        assert [frame.number for frame in frames] == list(range(30))
        assert compute_max_mean_error(frames) < 1
        assert (len(recording), recording.truncated, recording.damage_messages) == (30, False, [])


@pytest.mark.parametrize(("name", "options"), VIDEOS.items(), ids=VIDEOS)
def test_truncated_video_is_flagged_rejected_or_complete(tmp_path, name, options):
    path = save_video(tmp_path / name, IMAGES, **options)
    complete_data = path.read_bytes()
    with av.open(str(path)) as container:
        packet_offsets = [packet.pos for packet in container.demux() if packet.size][-4:]
    for size in [*range(0, len(complete_data), len(complete_data) // 9), *packet_offsets]:
        path.write_bytes(complete_data[:size])
        try:
            recording, frames = read_recording(path)
        except InputError:
            continue
        assert recording.truncated or len(frames) == 30, size


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", H264), ("a.mts", H264), ("a.y4m", {"codec": "wrapped_avframe"})],
    ids=["ts", "mts", "y4m"],
)
def test_stream_that_ends_inside_a_frame_is_truncated(tmp_path, name, options):
    path = save_video(tmp_path / name, IMAGES, **options)
    assert not read_recording(path)[0].truncated
    path.write_bytes(path.read_bytes()[:-3001])
    assert read_recording(path)[0].truncated


@pytest.mark.parametrize(
    ("suffix", "codec"), [("avi", "mpeg4"), ("mkv", "mpeg4"), ("flv", "flv"), ("wmv", "wmv2")]
)
def test_unfinalized_video_is_truncated(tmp_path, suffix, codec):
    path, unfinalized_path = tmp_path / f"open.{suffix}", tmp_path / f"unfinalized_path.{suffix}"
    with av.open(str(path), "w", container_options={"flush_packets": "1"}) as container:
        stream = container.add_stream(codec, rate=5)
        stream.cctx.height, stream.cctx.width = IMAGES[0].shape
        for pixels in IMAGES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        unfinalized_path.write_bytes(path.read_bytes())
    assert "never closed" in read_recording(unfinalized_path)[0].damage_messages[0]
    assert not read_recording(path)[0].truncated


def test_consecutive_reads_do_not_reopen_the_video(tmp_path, monkeypatch):
    with open_recording(save_video(tmp_path / "weld.mp4", IMAGES, **H264)) as recording:
        recording.read_frame(4)
        monkeypatch.delattr(av, "open")
        assert compute_max_mean_error([recording.read_frame(number) for number in range(5, 30)]) < 1


def test_truncation_is_reported_in_damage(tmp_path):
    truncate_file(save_video(tmp_path / "weld.avi", IMAGES, **MJPEG), 0.5)
    assert "weld.avi is cut short" in read_recording(tmp_path / "weld.avi")[0].damage_messages[0]


@pytest.mark.parametrize("name", ["mjpeg.avi", "h264.mp4"])
def test_corrupt_packet_causes_lost_frames_and_no_incorrect_frames(tmp_path, name):
    path = save_video(tmp_path / name, IMAGES, **VIDEOS[name])
    with av.open(str(path)) as container:
        position, size = [(packet.pos, packet.size) for packet in container.demux()][12]
    data = bytearray(path.read_bytes())
    data[position : position + size // 2] = bytes(size // 2)
    path.write_bytes(data)
    recording, frames = read_recording(path)
    assert 15 < len(frames) < 30
    assert compute_max_mean_error(frames) < 1
    assert "is damaged" in recording.damage_messages[0]


@pytest.mark.parametrize("name", ["weld.mkv", "weld.avi"])
def test_timestamp_gap_is_a_frame_number_gap(tmp_path, name):
    timestamps = [*range(10), *range(25, 45)]
    recording, frames = read_recording(save_video(tmp_path / name, IMAGES, timestamps=timestamps))
    assert [frame.number for frame in frames] == timestamps
    assert not recording.truncated


@pytest.mark.parametrize(
    ("pixel_format", "shift", "bit_depth"),
    [("gray16le", 8, 16), ("gray16le", 4, 12), ("gray12le", 4, 12)],
)
def test_high_bit_depth_video_keeps_its_values(tmp_path, pixel_format, shift, bit_depth):
    images_uint16 = IMAGES.astype(np.uint16) << shift
    recording, frames = read_recording(
        save_video(tmp_path / "weld.mkv", images_uint16, pixel_format=pixel_format)
    )
    assert recording.info.bit_depth == bit_depth
    assert np.array_equal(stack_pixels(frames), images_uint16)


def test_limited_range_at_10_bits_spans_the_full_range(tmp_path):
    recording, frames = read_recording(
        save_video(tmp_path / "weld.mkv", IMAGES, pixel_format="yuv420p10le")
    )
    assert recording.info.bit_depth == 10
    assert np.abs(stack_pixels(frames) / 1023 - IMAGES / 255).max() < 0.01


def test_elementary_stream_uses_default_frame_rate(tmp_path):
    assert (
        read_recording(save_video(tmp_path / "weld.h264", IMAGES, **H264))[0].fps_from == "default"
    )


def test_playlist_is_rejected(tmp_path):
    save_video(tmp_path / "other.mkv", IMAGES)
    (tmp_path / "weld.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    with pytest.raises(InputError, match="not a video"):
        open_recording(tmp_path / "weld.mp4")


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("hflip", "vflip"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("name", ["h264.mp4", "mjpeg.mov"])
def test_display_matrix_is_applied(tmp_path, name, degrees, hflip, vflip):
    images, options = IMAGES[:3], VIDEOS[name]
    stored = read_pixels(save_video(tmp_path / f"plain {name}", images, **options))
    rotated = np.rot90(stored, degrees // 90, axes=(1, 2))
    expected = rotated[:, :: -1 if vflip else 1, :: -1 if hflip else 1]
    path = save_video(tmp_path / name, images, display_rotation=(degrees, hflip, vflip), **options)
    assert np.array_equal(read_pixels(path), expected)


def test_rotation_by_other_angle_is_rejected(tmp_path):
    path = save_video(tmp_path / "weld.mp4", IMAGES, display_rotation=(30, False, False), **H264)
    with pytest.raises(InputError, match=r"weld\.mp4 .* 30 degrees"):
        open_recording(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.flv", H264), ("a.y4m", {"codec": "wrapped_avframe"})],
    ids=["flv", "y4m"],
)
def test_truncation_at_any_offset_in_the_last_frame_is_detected(tmp_path, name, options):
    path = save_video(tmp_path / name, IMAGES[:4], **options)
    complete_data = path.read_bytes()
    assert not read_recording(path)[0].truncated
    last_frame_size = 64 * 48 + len(b"FRAME\n")
    for removed_bytes in (1, 4, 20, 21, 300, last_frame_size - 1 if name == "a.y4m" else 500):
        path.write_bytes(complete_data[:-removed_bytes])
        assert read_recording(path)[0].truncated, removed_bytes
