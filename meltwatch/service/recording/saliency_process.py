"""The process that renders Grad-CAM overlays. Loading a network would block the event loop."""

import base64
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from pydantic_core import to_json

from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.card import NetworkName
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.service.ipc.parent_connection import ParentConnection, run_child_process
from meltwatch.service.recording.messages import OverlayRequest, OverlayResponse
from meltwatch.service.recording.stills import convert_to_8_bit, encode_jpeg, read_nearest_frame

NICENESS = 10
MAX_OPACITY = 0.6
"""At a saliency of 1. The overlay is transparent at a saliency of 0."""
_REQUEST_ADAPTER = TypeAdapter(OverlayRequest)


def blend_saliency_map(
    grey_image: NDArray[np.uint8], saliency: NDArray[Any], roi: tuple[int, int, int, int]
) -> NDArray[Any]:
    """Return a BGR image with `saliency`, in 0..1, blended over `roi`: x, y, width and height."""
    x, y, width, height = roi
    image = cv2.cvtColor(grey_image, cv2.COLOR_GRAY2BGR)
    region = image[y : y + height, x : x + width]
    saliency = cv2.resize(saliency.astype(np.float32), (width, height)).clip(0, 1)
    colours = cv2.applyColorMap((80 + 150 * saliency).astype(np.uint8), cv2.COLORMAP_INFERNO)
    region[:] = cv2.blendLinear(colours, region, MAX_OPACITY * saliency, 1 - MAX_OPACITY * saliency)
    return image


def render_overlay(request: OverlayRequest) -> OverlayResponse:
    classifier = _load_classifier(request.model_directory, request.model_identity, request.network)
    frame_number, pixels, bit_depth = read_nearest_frame(
        request.recording_directory, request.frame_number
    )
    saliency = classifier.compute_saliency_map(classifier.preprocess_frame(pixels, bit_depth))
    roi = classifier.network.preprocessing.roi
    jpeg = encode_jpeg(blend_saliency_map(convert_to_8_bit(pixels, bit_depth), saliency, roi))
    return OverlayResponse(frame_number, base64.b64encode(jpeg).decode())


def serve_requests(connection: ParentConnection, request: OverlayRequest) -> None:
    os.nice(NICENESS)
    while True:
        # A blocking send: `send_message` would leave the end of a large JPEG in its backlog.
        connection.socket.sendall(to_json(render_overlay(request)) + b"\n")
        request = connection.receive_message(_REQUEST_ADAPTER)


@lru_cache(maxsize=1)
def _load_classifier(directory: Path, identity: str, network: NetworkName) -> FrameClassifier:
    """`identity` is a cache key: the model in `directory` can be replaced."""
    return FrameClassifier(load_model(directory), network, "cpu")


if __name__ == "__main__":
    run_child_process(OverlayRequest, serve_requests)
