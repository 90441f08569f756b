"""ONNX export, and verification of the exported file against torch."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from meltwatch.core.arrays import FloatArray
from meltwatch.models.penetration.encoder import FEATURE_MAP_NAME, INPUT_NAME, OUTPUT_NAMES, Encoder
from meltwatch.training.loop import TrainingError
from meltwatch.training.penetration.networks import InferenceNetwork

MAX_RELATIVE_ERROR = 0.01
"""Relative to an output's maximum magnitude. It allows for the float16 training images."""


def export_onnx(network: InferenceNetwork, image_shape: tuple[int, ...], path: Path) -> None:
    """Write `network` to `path`, for any batch size of images of `image_shape` (height, width)."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.eval(),
            (torch.rand(2, 1, *image_shape),),
            input_names=[INPUT_NAME],
            output_names=[*OUTPUT_NAMES, FEATURE_MAP_NAME],
            dynamic_shapes=[{0: "frames"}],
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's metadata contains stack traces with local file paths.
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        proto.ClearField("metadata_props")
    onnx.save(model, path)


def verify_export(
    network: InferenceNetwork,
    training_images: torch.Tensor,
    path: Path,
    inference_images: Sequence[FloatArray],
) -> None:
    """Raise TrainingError if the ONNX file at `path` differs from `network`.

    Args:
        training_images: (n, 1, h, w) from the training sample, as input for `network`.
        inference_images: The same frames, preprocessed again from the recordings, as input for
            ONNX Runtime. They run in batches of 1 and of n.
    """
    with torch.no_grad():
        expected_outputs = [
            output.numpy() for output in network(training_images)[: len(OUTPUT_NAMES)]
        ]
    encoder = Encoder(path, "cpu")
    for batch_size in (1, len(inference_images)):
        actual_outputs = encoder.encode_images(inference_images[:batch_size])
        for name, actual, expected in zip(
            OUTPUT_NAMES, actual_outputs, expected_outputs, strict=True
        ):
            relative_error = np.abs(actual - expected[:batch_size]).max() / np.abs(expected).max()
            if not relative_error <= MAX_RELATIVE_ERROR:
                raise TrainingError(
                    f"Export failed: ONNX Runtime's output {name!r} differs from torch's by "
                    f"{relative_error:.1%} (maximum {MAX_RELATIVE_ERROR:.0%}). No model was "
                    "written. Install the pinned versions of torch and ONNX Runtime."
                )
