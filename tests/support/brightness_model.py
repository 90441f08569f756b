"""A real ONNX model with predictable output: its embedding is the image's mean brightness."""

import numpy as np
import onnx.parser

from meltwatch.models.directory import compute_sha256, write_card
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.card import ModelCard

GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
brightness (float[n, 1, 32, 32] image)
    => (float[n, 2] embedding, float[n, 2] texture, float[n, 2, 32, 32] map) {
    map = Concat<axis=1>(image, image)
    embedding = ReduceMean<axes=[2, 3], keepdims=0>(map)
    texture = Identity(embedding)
}
"""


def write_brightness_model(directory, **network_overrides):
    """Write and load a model for 32x32 frames: brightness 0.6 is good, and 0.3 is bad."""
    directory.mkdir()
    onnx.save(onnx.parser.parse_model(GRAPH), directory / "small.onnx")
    network = {
        "sha256": compute_sha256(directory / "small.onnx"),
        "architecture": "brightness",
        "preprocessing": {"roi": (0, 0, 32, 32), "width": 32, "height": 32},
        "prototypes": {
            "labels": ["penetrated", "not_penetrated"],
            "vectors": [[0.6, 0.6], [0.3, 0.3]],
            "limits": [0.15, 0.15],
            "temperature": 0.05,
        },
        "guard": {"centre": [0.6, 0.6], "whitening": np.eye(2).tolist(), "limits": [1]},
    }
    card = ModelCard(
        classes=["not_penetrated", "penetrated"],
        ok_classes=["penetrated"],
        width=32,
        height=32,
        fps=200,
        simulated=False,
        dark_level=0.1,
        networks={"small": network | network_overrides},
        provenance={"preset": "none", "seed": 0, "labelled_frames": 0},
    )
    write_card(directory, card)
    return load_model(directory)
