"""Inference of an exported penetration network."""

from pathlib import Path

from meltwatch.core.arrays import FloatArray
from meltwatch.models.provider_selection import select_runner
from meltwatch.models.runners import Images
from meltwatch.models.session import Provider

INPUT_NAME = "image"
OUTPUT_NAMES = ["embedding", "texture"]
FEATURE_MAP_NAME = "map"
"""The output that holds each spatial position's contribution to the embedding's first elements."""


class Encoder:
    """Maps preprocessed images to embeddings, for classification, and textures, for OOD detection.

    All methods are thread-safe.

    Attributes:
        provider: The ONNX Runtime execution provider in use.
        provider_reason: A sentence that says why that provider was selected.
        image_shape: The height and width of the network's input.
    """

    def __init__(self, onnx_path: Path, provider: Provider = "auto") -> None:
        self._runner, self.provider_reason = select_runner(onnx_path, provider)
        self.provider = self._runner.provider
        self.image_shape = self._runner.image_shape

    def encode_images(self, images: Images) -> tuple[FloatArray, FloatArray]:
        """Return the embeddings (n, d) and the textures (n, t) of n images."""
        embeddings, textures = self._runner.run_inference(images, OUTPUT_NAMES)
        return embeddings, textures

    def compute_feature_map(self, image: FloatArray) -> FloatArray:
        """Return each position's contribution to the embedding, with shape (d, rows, columns)."""
        feature_map: FloatArray = self._runner.run_inference([image], [FEATURE_MAP_NAME])[0][0]
        return feature_map

    def keep_warm(self) -> None:
        """Run one inference, so that the caches stay filled and the GPU's clock stays high."""
        self._runner.keep_warm()
