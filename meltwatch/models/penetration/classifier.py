"""From raw frames to predictions: a stateless stage, and a stateful one for each stream."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.core.arrays import FloatArray
from meltwatch.core.errors import InputError
from meltwatch.core.states import IDLE, UNKNOWN, FramePrediction, Quality
from meltwatch.core.timing import get_max_frame_gap_s
from meltwatch.models.penetration.bundle import ModelBundle
from meltwatch.models.penetration.card import NetworkName
from meltwatch.models.penetration.encoder import Encoder
from meltwatch.models.penetration.ood import OodDetector
from meltwatch.models.penetration.preprocessing import preprocess_frame
from meltwatch.models.penetration.repeat_detector import RepeatDetector
from meltwatch.models.session import Provider


class EncodedBatch(NamedTuple):
    """Preprocessed images, with their embeddings (n, d) and textures (n, t)."""

    images: Sequence[FloatArray]
    embeddings: FloatArray
    textures: FloatArray


class FrameClassifier:
    """One loaded network of a model. It keeps no state between frames, and is thread-safe."""

    def __init__(
        self, model: ModelBundle, network: NetworkName = "small", provider: Provider = "auto"
    ) -> None:
        self.model = model
        self.network = model.get_network(network)
        self.encoder = Encoder(model.get_onnx_path(network), provider)
        self.prototype_vectors = np.array(self.network.prototypes.vectors, np.float32)
        self._validate_shapes()

    def preprocess_frame(self, pixels: NDArray[Any], bit_depth: int) -> FloatArray:
        self.model.check_frame_size(pixels.shape[1], pixels.shape[0], "The source")
        return preprocess_frame(pixels, bit_depth, self.network.preprocessing)

    def encode_images(self, images: Sequence[FloatArray]) -> EncodedBatch:
        return EncodedBatch(images, *self.encoder.encode_images(images))

    def compute_squared_distances(self, embeddings: FloatArray) -> FloatArray:
        """Return the squared distance from each embedding to each prototype, as (n, prototypes)."""
        distances: FloatArray = np.square(embeddings[:, None] - self.prototype_vectors).sum(axis=2)
        return distances

    def compute_saliency_map(self, image: FloatArray) -> FloatArray:
        """Return the Grad-CAM of the nearest class against the second nearest, scaled to 0..1.

        The margin between two prototypes is linear in the embedding, which is the mean of the
        feature map. The margin's gradient is thus the prototypes' difference: no autograd needed.
        """
        feature_map = self.encoder.compute_feature_map(image)
        labels, vectors = self.network.prototypes.labels, self.prototype_vectors
        order = self.compute_squared_distances(self.encode_images([image]).embeddings)[0].argsort()
        runner_up = next(index for index in order if labels[index] != labels[order[0]])
        gradient = (vectors[order[0]] - vectors[runner_up])[: len(feature_map)]
        saliency = np.tensordot(gradient, feature_map, 1).clip(0)
        # Padded convolutions centre cell i on pixel i * stride; cv2.resize would add half a cell.
        stride = 2 ** round(math.log2(max(image.shape) / max(saliency.shape)))
        upsampled: NDArray[Any] = cv2.warpAffine(
            saliency / max(saliency.max(), 1e-9),
            stride * np.eye(2, 3),
            image.shape[::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        return upsampled

    def _validate_shapes(self) -> None:
        image_shape, preprocessing = self.encoder.image_shape, self.network.preprocessing
        _, embedding, texture = self.encode_images([np.zeros(image_shape, np.float32)])
        actual = (*image_shape, embedding.size, texture.size)
        expected = (
            preprocessing.height,
            preprocessing.width,
            self.prototype_vectors.shape[1],
            len(self.network.guard.centre),
        )
        if actual != expected:
            raise InputError(
                f"The card.json of {self.model.directory} does not fit its network: it gives the "
                f"height, width, embedding size and texture size {expected}, and the network has "
                f"{actual}. Copy the model again."
            )


class StreamClassifier:
    """Classifies the frames of one stream, in order, for both the live and the offline path.

    The out-of-distribution window is cleared at an idle frame, after a gap in the timestamps, and
    by `start_weld`, so that no frame of an earlier weld is evidence for the next.
    """

    def __init__(self, classifier: FrameClassifier, fps: float) -> None:
        self._classifier = classifier
        self._card, self._prototypes = classifier.model.card, classifier.network.prototypes
        self._prototype_indices = {
            name: [index for index, label in enumerate(self._prototypes.labels) if label == name]
            for name in self._card.classes
        }
        self._ood_detector = OodDetector(classifier.network.guard)
        self._repeat_detector = RepeatDetector(fps)
        self._max_gap_s = get_max_frame_gap_s(fps)
        self._previous_time_s = -math.inf

    def start_weld(self) -> None:
        """Declare that the next frame is the first of a weld."""
        self._ood_detector.clear_window()

    def classify_images(
        self, images: Sequence[FloatArray], times_s: Sequence[float]
    ) -> list[FramePrediction]:
        """Classify consecutive preprocessed images, taken at `times_s`."""
        return self.classify_batch(self._classifier.encode_images(images), times_s)

    def classify_batch(
        self, batch: EncodedBatch, times_s: Sequence[float]
    ) -> list[FramePrediction]:
        distances = self._classifier.compute_squared_distances(batch.embeddings).tolist()
        frames = zip(batch.images, distances, batch.textures, times_s, strict=True)
        return [self._classify_frame(*frame) for frame in frames]

    def _classify_frame(
        self, image: FloatArray, squared_distances: list[float], texture: FloatArray, time_s: float
    ) -> FramePrediction:
        if time_s - self._previous_time_s > self._max_gap_s:
            self.start_weld()
        self._previous_time_s = time_s
        card, prototypes = self._card, self._prototypes
        class_distances = {
            name: min([squared_distances[index] for index in indices])
            for name, indices in self._prototype_indices.items()
        }
        nearest_class = min(class_distances, key=class_distances.__getitem__)
        index = squared_distances.index(min(squared_distances))
        state = prototypes.labels[index]
        distance = math.sqrt(squared_distances[index]) / prototypes.limits[index]

        frozen = self._repeat_detector.add_image(image)
        if image.max() <= card.dark_level:
            state, distance, frozen = IDLE, 0.0, False
        if state in card.ok_classes and distance <= 1 and not frozen:
            distance = max(self._ood_detector.add_good_frame(texture), distance)
        else:
            self._ood_detector.add_other_frame(is_outlier=distance > 1)
        if frozen or not distance <= 1:  # The negated comparison is also true for NaN.
            return FramePrediction(UNKNOWN, Quality.UNSEEN, 0.0, nearest_class, distance, frozen)
        if state == IDLE:
            self.start_weld()
            return FramePrediction(IDLE, Quality.IDLE, 0.0, nearest_class, distance)

        min_distance = class_distances[nearest_class]
        weights = {
            name: math.exp((min_distance - class_distance) / prototypes.temperature)
            for name, class_distance in class_distances.items()
        }
        p_ok = sum([weights[name] for name in card.ok_classes]) / sum(weights.values())
        quality = Quality.GOOD if state in card.ok_classes else Quality.BAD
        return FramePrediction(state, quality, p_ok, nearest_class, distance)
