"""The speed tables: Meltwatch against the paper's network, and the live pipeline, in one run.

python -m benchmarks.speed [--seconds 60]
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from itertools import count, cycle, islice
from pathlib import Path

import cv2
import numpy as np
import timm
import torch

from benchmarks.live import LoadSettings, measure_live_pipeline
from meltwatch.camera.simulated.noise import ReplayNoise
from meltwatch.camera.simulated.process import DEFAULT_FPS
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.ood.windows import SAMPLE_PERIOD_S
from meltwatch.models.penetration.stream import StreamClassifier
from meltwatch.models.session import open_session

ROUND_COUNT = 5
ROUND_DURATION_S = 0.6
LATENCY_BUDGET_MS = 5
TARGET_RATES = {"": (1000, 4000), "128x128": (10_000,)}
"""The frame rates to measure for each frame size. An empty size is the demo model's."""
SEARCH_STEP_FPS = 500
SEARCH_TRIAL_S = 5
SAMPLED_ROW = "Meltwatch, 200 frames/s, where every frame is sampled"
FAST_ROW = "Meltwatch, 4,000 frames/s, the mean over 5 ms"
FAST_FPS = 4000
FAST_BATCH_SIZE = 4
"""A station's batch at FAST_FPS."""
FRAMES_PER_SAMPLE = round(FAST_FPS * SAMPLE_PERIOD_S)


def create_baselines(directory):
    """Return ResNet-18 at 224 px in three runtimes, as functions. Preprocessing is excluded."""
    network, image = timm.create_model("resnet18", in_chans=1).eval(), torch.rand(1, 1, 224, 224)
    onnx_path, array = Path(directory, "resnet18.onnx"), image.numpy()
    torch.onnx.export(network, (image,), onnx_path, input_names=["image"], verbose=False)
    session = open_session(onnx_path)
    # OpenVINO sends telemetry on import unless this package is unavailable.
    sys.modules["openvino_telemetry"] = None
    core = importlib.import_module("openvino").Core()
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": os.cpu_count()}
    request = core.compile_model(onnx_path, "CPU", settings).create_infer_request()
    return {
        "ResNet-18, PyTorch, all cores": torch.inference_mode()(lambda _: network(image)),
        "ResNet-18, ONNX Runtime, 1 thread": lambda _: session.run(None, {"image": array}),
        "ResNet-18, OpenVINO, all cores": lambda _: request.infer([array]),
    }


def create_frame_function():
    """Return a function that classifies the next raw frame of a stream with the demo model."""
    classifier = FrameClassifier(load_model("demo"), provider="cpu")
    stream, times_s = StreamClassifier(classifier, DEFAULT_FPS), count(step=1 / DEFAULT_FPS)

    def classify_frame(pixels):
        return stream.classify_images([classifier.preprocess_frame(pixels, 8)], [next(times_s)])

    return classify_frame


def create_fast_stream_function(images):
    """Return a function that classifies one sample period of a fast stream, and times it itself.

    Each image is held for that period. Fresh noise, which is not timed, prevents exact repeats.
    """
    classifier = FrameClassifier(load_model("demo"), provider="cpu")
    stream, numbers = StreamClassifier(classifier, FAST_FPS), count()
    noise = ReplayNoise(*images[0].shape[::-1])

    def classify_sample_period(pixels):
        total_s = 0.0
        for _ in range(FRAMES_PER_SAMPLE // FAST_BATCH_SIZE):
            batch_numbers = list(islice(numbers, FAST_BATCH_SIZE))
            frames = [noise.add_noise(pixels, number) for number in batch_numbers]
            start_s = time.perf_counter()
            batch = [classifier.preprocess_frame(frame, 8) for frame in frames]
            stream.classify_images(batch, [number / FAST_FPS for number in batch_numbers])
            total_s += time.perf_counter() - start_s
        return total_s / FRAMES_PER_SAMPLE

    return classify_sample_period


def measure_medians_ms(functions, images):
    """Time `functions` in interleaved rounds, so that machine noise affects all of them.

    Each function resumes its cycle of `images`, which must outnumber the repeat detector's history.
    """
    durations_ms = {name: [] for name in functions}
    image_cycles = {name: cycle(images) for name in functions}
    for _ in range(ROUND_COUNT):
        for name, function in functions.items():
            deadline_s = time.monotonic() + ROUND_DURATION_S
            for pixels in image_cycles[name]:
                start_s = time.perf_counter()
                result = function(pixels)
                duration_s = result if name == FAST_ROW else time.perf_counter() - start_s
                durations_ms[name].append(1000 * duration_s)
                if time.monotonic() > deadline_s:
                    break
            time.sleep(0.1)  # Thread pools busy-wait briefly after their last task.
    return {name: float(np.median(values)) for name, values in durations_ms.items()}


def sustains_load(load, print_row):
    """Return whether no frame is lost at `load.fps`, with p99 within LATENCY_BUDGET_MS."""
    result = measure_live_pipeline(load)
    latency_ms, memory_mb = result["latency_ms"], result["memory_mb"]
    if print_row:
        cells = result["size"], f"{load.fps:.0f}", result["frames_decided"], result["frames_lost"]
        cells += latency_ms["p50"], latency_ms["p99"], max(result["after_pause_ms"])
        print("", *cells, f"{memory_mb[0]} to {memory_mb[-1]}", "", sep=" | ", flush=True)
    is_on_time = result["fps_held"] > 0.995 * load.fps and latency_ms["p99"] <= LATENCY_BUDGET_MS
    return is_on_time and not result["frames_lost"]


def find_max_sustained_fps(load):
    """Find the limit with short trials, then lower it until a full-length run is sustained."""

    @cache
    def passes_trial(fps):
        return sustains_load(replace(load, fps=fps, seconds=SEARCH_TRIAL_S), print_row=False)

    fps = load.fps
    while fps > SEARCH_STEP_FPS and not passes_trial(fps):
        fps -= SEARCH_STEP_FPS
    while passes_trial(fps + SEARCH_STEP_FPS):
        fps += SEARCH_STEP_FPS
    while fps and not sustains_load(replace(load, fps=fps), print_row=True):
        fps -= SEARCH_STEP_FPS
    return fps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="of each live run; 0 skips them")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    classify_frame = create_frame_function()
    images = [frame.pixels for frame in generate_weld(77, 0).iter_frames()]
    with tempfile.TemporaryDirectory() as directory:
        functions = create_baselines(directory) | {
            SAMPLED_ROW: classify_frame,
            FAST_ROW: create_fast_stream_function(images),
        }
        medians_ms = measure_medians_ms(functions, images)
    for name, median_ms in medians_ms.items():
        ratios = (f"{median_ms / medians_ms[row]:.1f}x |" for row in (SAMPLED_ROW, FAST_ROW))
        print(f"| {name} | {median_ms:.3f} ms |", *ratios, flush=True)
    if not options.seconds:
        return
    print("\nSize | frames/s | decided | lost | p50 ms | p99 ms | after a pause, ms | MB")
    for size, rates in TARGET_RATES.items():
        loads = [LoadSettings(fps, options.seconds, size=size, recording=True) for fps in rates]
        for load in loads:
            sustains_load(load, print_row=True)
        print(f"Highest rate held: {find_max_sustained_fps(loads[-1])} frames/s", flush=True)


if __name__ == "__main__":
    main()
