"""The out-of-distribution detector of version 1 models."""

import numpy as np
import pytest

from meltwatch.models.penetration.card import TextureWindowParameters
from meltwatch.models.penetration.texture_window import TextureWindowDetector

MEAN_TEXTURE = np.float32([1, 1])
SHIFTED_TEXTURE = np.float32([1, 4])
"""At a Mahalanobis distance of 6."""


@pytest.fixture
def ood_detector():
    return TextureWindowDetector(
        TextureWindowParameters(centre=[1, 1], whitening=[[1, 0], [0, 2]], limits=[8, 4, 3, 2]),
        fps=200,
    )


def test_score_grows_with_each_shifted_frame_in_the_window(ood_detector):
    textures = [MEAN_TEXTURE] * 3 + [SHIFTED_TEXTURE] * 4
    scores = [ood_detector.add_good_frame(texture) for texture in textures]
    assert scores == pytest.approx([0, 0, 0, 0.75, 1.5, 2.25, 3])


def test_frame_older_than_the_window_does_not_affect_the_score(ood_detector):
    ood_detector.add_good_frame(SHIFTED_TEXTURE)
    for _ in range(3):
        ood_detector.add_other_frame(is_outlier=False)
    assert ood_detector.add_good_frame(MEAN_TEXTURE) == 0


def test_good_frame_is_rejected_while_outliers_outnumber_good_frames(ood_detector):
    ood_detector.add_other_frame(is_outlier=True)
    ood_detector.add_other_frame(is_outlier=True)
    assert [ood_detector.add_good_frame(MEAN_TEXTURE) > 1 for _ in range(3)] == [True, False, False]
