"""A minimal encoder, sample and settings for fast pre-training tests."""

from functools import cache

import numpy as np
import torch
from torch import nn

from meltwatch.camera.simulated.process import DEFAULT_FPS
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.datasets.welds.sampling import FrameSample
from meltwatch.training.physics.settings import PhysicsSettings
from meltwatch.training.pretraining.settings import PretrainingSettings

CLASSES = ["idle", "penetrated", "not_penetrated"]
LINE_ENERGY_J_MM = 240
TINY_SETTINGS = PretrainingSettings(
    epochs=100,
    batch_size=16,
    max_steps=3,
    projection_dim=32,
    physics=PhysicsSettings(point_count=50, max_frames=4, isotherm=True),
    max_pair_offset=2,
    validation_count=1,
)


def create_tiny_encoder():
    """Return a two-layer encoder with the same initial weights on every call."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        stem = nn.Conv2d(1, 16, 8, stride=4), nn.BatchNorm2d(16), nn.ReLU()
        return nn.Sequential(*stem, nn.Conv2d(16, 512, 3, stride=2), nn.BatchNorm2d(512), nn.ReLU())


@cache
def get_tiny_sample():
    """Return four simulated welds of 20 frames. Two of them have no recorded power or speed."""
    welds = [generate_weld(0, index, frame_count=20, size=(64, 48)) for index in range(4)]
    images = np.array(
        [frame.pixels / 255 for weld in welds for frame in weld.iter_frames()], np.float16
    )
    labels = np.array([CLASSES.index(label) for weld in welds for label in weld.labels])
    weld_indices, frame_numbers = np.divmod(np.arange(len(images)), 20)
    power_w = np.where(weld_indices % 2, 6000.0, np.nan)
    time_s, speed_mm_s = frame_numbers / DEFAULT_FPS, power_w / LINE_ENERGY_J_MM
    return FrameSample(
        images, CLASSES, weld_indices, frame_numbers, labels, time_s, power_w, speed_mm_s
    )
