"""Times writing and reading recordings against OpenCV's equivalent functions."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.camera.simulated.weld import generate_weld

CASES = (((256, 256), 8, 200), ((640, 512), 8, 200), ((640, 512), 12, 100), ((2048, 2048), 12, 10))
VIDEOS = (("MJPG", "avi"), ("mp4v", "mp4"), ("FFV1", "mkv"))


def measure_ms_per_frame(job, frame_count, repeat_count=2):
    durations_s = []
    for repeat in range(repeat_count):
        start_s = time.perf_counter()
        job(repeat)
        durations_s.append(time.perf_counter() - start_s)
    return 1000 * min(durations_s) / frame_count


def print_comparison(task, frame_count, job, baseline_name, baseline_job):
    job_ms, baseline_ms = (
        measure_ms_per_frame(job, frame_count),
        measure_ms_per_frame(baseline_job, frame_count),
    )
    ratio = job_ms / baseline_ms
    print(f"| {task} | {job_ms:.2f} | {baseline_name} | {baseline_ms:.2f} | {ratio:.2f} |")


def read_all_frames(path):
    with open_recording(path) as recording:
        for _ in recording.iter_frames():
            pass


def compare_image_io(directory, frames, info):
    def write_native(repeat):
        with RecordingWriter(directory / f"native{repeat}", info) as writer:
            for frame in frames:
                writer.write_frame(frame)

    def write_with_opencv(_):
        for frame in frames:
            cv2.imwrite(str(directory / f"{frame.number}.png"), frame.pixels)

    def read_with_opencv(_):
        for path in (directory / "native0").glob("*.png"):
            cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)

    size = f"{info.width}x{info.height}, {info.bit_depth} bits"
    print_comparison(f"Write {size}", len(frames), write_native, "`cv2.imwrite`", write_with_opencv)
    print_comparison(
        f"Read {size}",
        len(frames),
        lambda _: read_all_frames(directory / "native0"),
        "`cv2.imread`",
        read_with_opencv,
    )


def compare_video_reading(path, codec, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 200, (640, 512), False)
    for frame in frames:
        writer.write(frame.pixels)
    writer.release()

    def read_with_opencv(_):
        reader = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        while reader.read()[0]:
            pass

    print_comparison(
        f"Read {codec} 640x512",
        len(frames),
        lambda _: read_all_frames(path),
        "`cv2.VideoCapture`",
        read_with_opencv,
    )


def main():
    cv2.setNumThreads(1)
    print("| Task | ms a frame | Peer | Its ms | Ratio |\n|---|---|---|---|---|")
    weld = generate_weld(0, 0)
    rendered_frames = [replace(frame, pixels=frame.pixels.copy()) for frame in weld.iter_frames()]
    for size, bit_depth, frame_count in CASES:
        dtype = np.uint8 if bit_depth == 8 else np.uint16
        frames = [
            replace(frame, pixels=cv2.resize(frame.pixels.astype(dtype) << (bit_depth - 8), size))
            for frame in rendered_frames[:frame_count]
        ]
        info = replace(weld.info, width=size[0], height=size[1], bit_depth=bit_depth)
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare_image_io(Path(temporary_directory), frames, info)
    for codec, suffix in VIDEOS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare_video_reading(
                Path(temporary_directory, f"weld.{suffix}"), codec, rendered_frames
            )


if __name__ == "__main__":
    main()
