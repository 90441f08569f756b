"""Padding and buffer binding. FixedBatchRunner uses the CPU here unless there is a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from meltwatch.models.penetration.bundle import DEMO_DIRECTORY, get_onnx_path
from meltwatch.models.runners import CpuRunner, FixedBatchRunner
from meltwatch.models.session import has_cuda_driver, open_session

ONNX_PATH = get_onnx_path(DEMO_DIRECTORY, "small")


@pytest.fixture(scope="module", params=["dynamic", "fixed"])
def runner(request):
    if request.param == "dynamic":
        return CpuRunner(ONNX_PATH)
    return FixedBatchRunner(ONNX_PATH, "cuda" if has_cuda_driver() else "cpu")


@pytest.fixture(scope="module")
def input_images(runner):
    return np.random.default_rng(0).random((35, *runner.image_shape), np.float32)


@pytest.fixture(scope="module")
def expected_outputs(input_images):
    return open_session(ONNX_PATH).run(None, {"image": input_images[:, None]})


def assert_rows_match(outputs, expected_outputs, rows):
    for actual, reference in zip(outputs, expected_outputs, strict=True):
        tolerance = 1e-4 * np.abs(reference).max()
        np.testing.assert_allclose(actual, reference[rows], atol=tolerance, strict=True)


@pytest.mark.parametrize("image_count", [*range(1, 18), 32, 35])
def test_every_batch_size_matches_an_unpadded_run(
    runner, input_images, expected_outputs, image_count
):
    rows = np.random.default_rng(image_count).permutation(len(input_images))[:image_count]
    assert_rows_match(
        runner.run_inference(list(input_images[rows]), runner.output_names), expected_outputs, rows
    )


def test_nan_from_an_earlier_batch_does_not_affect_a_padded_batch(
    runner, input_images, expected_outputs
):
    runner.run_inference(np.full_like(input_images[:4], np.nan), runner.output_names)
    assert_rows_match(
        runner.run_inference(input_images[:3], runner.output_names), expected_outputs, slice(3)
    )


def test_later_runs_do_not_overwrite_a_result(runner, input_images, expected_outputs):
    outputs = runner.run_inference(input_images[:1], runner.output_names)
    runner.run_inference(input_images[1:2], runner.output_names)
    runner.keep_warm()
    assert_rows_match(outputs, expected_outputs, slice(1))


def test_concurrent_threads_get_their_own_results(runner, input_images, expected_outputs):
    row_slices = [slice(start, start + 3) for start in range(30)]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(
            lambda rows: runner.run_inference(input_images[rows], runner.output_names), row_slices
        )
        for rows, outputs in zip(row_slices, results, strict=True):
            assert_rows_match(outputs, expected_outputs, rows)
