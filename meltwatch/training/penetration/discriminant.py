"""A linear discriminant on frozen features, which extends the embedding of a small data set.

A network overfits about a hundred frames. The discriminant needs no gradient training.
"""

import numpy as np
import torch
from torch import Tensor

from meltwatch.calibration.augmentation import create_class_views
from meltwatch.datasets.welds.sampling import FrameSample
from meltwatch.training.penetration.networks import TextureEmbeddingNetwork

VIEWS_PER_CLASS = 150
COVARIANCE_SHRINKAGE = 0.5
MAX_CLASS_DISTANCE = 5.0
"""The mean distance between two classes along the discriminant, in units of the embedding."""
DECAY_FRAME_COUNT = 150
"""Above this frame count, that distance is inversely proportional to the count."""


@torch.no_grad()
def fit_discriminant(network: TextureEmbeddingNetwork, sample: FrameSample, seed: int) -> Tensor:
    """Return a projection (features, classes - 1) of `network.extract_frozen_features`.

    This is linear discriminant analysis with shrinkage, on augmented views of the labelled frames.
    """
    rng = np.random.default_rng(seed)
    views = (create_class_views(sample, name, VIEWS_PER_CLASS, rng) for name in sample.classes)
    features = torch.stack(
        [network.extract_frozen_features(torch.from_numpy(each)[:, None]) for each in views]
    )
    scale = features.flatten(0, 1).std(dim=0) + 1e-3
    means = features.mean(dim=1) / scale
    covariance = (features / scale - means[:, None]).flatten(0, 1).T.cov()
    values, axes = torch.linalg.eigh(covariance)
    whitening = axes / torch.lerp(values, values.mean(), COVARIANCE_SHRINKAGE).sqrt()
    projection: Tensor = whitening @ torch.linalg.qr(((means[1:] - means[0]) @ whitening).T).Q
    class_distance = MAX_CLASS_DISTANCE * min(1.0, DECAY_FRAME_COUNT / len(sample.images))
    return projection * class_distance / torch.pdist(means @ projection).mean() / scale[:, None]
