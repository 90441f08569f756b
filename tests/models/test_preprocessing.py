"""Cropping, resizing and normalization of raw frames."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.models.penetration.preprocessing import plan_preprocessing, preprocess_frame

PIXELS = generate_weld(0, 0).scene.render_frame(50)
PREPROCESSING = plan_preprocessing((0, 0, 640, 512), 88)


def test_resizing_approximates_area_interpolation():
    expected = cv2.resize(PIXELS / 255, (96, 80), interpolation=cv2.INTER_AREA)
    assert np.abs(preprocess_frame(PIXELS, 8, PREPROCESSING) - expected).mean() < 0.006


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_result_is_independent_of_bit_depth(bit_depth):
    rescaled_pixels = (PIXELS / 255 * (2**bit_depth - 1)).round().astype(np.uint16)
    actual = preprocess_frame(rescaled_pixels, bit_depth, PREPROCESSING)
    assert actual == pytest.approx(preprocess_frame(PIXELS, 8, PREPROCESSING), abs=1.5 / 255)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(0, 99), st.integers(32, 540), st.integers(32, 400))
def test_pixels_outside_the_roi_are_ignored(x, y, width, height):
    pixels = np.zeros((512, 640), np.uint8)
    pixels[y : y + height, x : x + width] = 255
    preprocessing = plan_preprocessing((x, y, width, height), 88)
    expected = np.ones((preprocessing.height, preprocessing.width), np.float32)
    actual = preprocess_frame(pixels, 8, preprocessing)
    np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
