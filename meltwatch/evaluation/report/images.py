"""The images of a model report: preprocessed frames, and their Grad-CAM overlays."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.core.arrays import FloatArray
from meltwatch.core.states import IDLE
from meltwatch.evaluation.weld_scoring import ExampleFrame
from meltwatch.models.penetration.classifier import FrameClassifier, StreamClassifier

MAX_OVERLAY_OPACITY = 0.55


@dataclass(frozen=True)
class SaliencyView:
    """One transformed version of a frame, with its Grad-CAM overlay and its nearest class."""

    transform_name: str
    data_uri: str
    nearest_class: str


def select_typical_frames(frames: list[ExampleFrame]) -> list[ExampleFrame]:
    """Return the frame with the median out-of-distribution score for each class, except `idle`."""
    frames_by_class: dict[str, list[ExampleFrame]] = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: frame.prediction.distance):
        if IDLE not in (frame.label, frame.prediction.state):
            frames_by_class[frame.label or frame.prediction.nearest_class].append(frame)
    return [members[len(members) // 2] for _, members in sorted(frames_by_class.items())]


def render_saliency_views(image: FloatArray, classifier: FrameClassifier) -> list[SaliencyView]:
    """Return the Grad-CAM of `image` unchanged, rotated, blurred and cropped."""
    # The nearest class depends on neither the frame rate, the times nor the earlier frames.
    stream = StreamClassifier(classifier, fps=1.0)
    views = []
    for transform_name, transformed in _apply_transforms(image).items():
        (prediction,) = stream.classify_images([transformed], [0.0])
        overlay = _blend_saliency(transformed, classifier.compute_saliency_map(transformed))
        views.append(SaliencyView(transform_name, _encode_jpeg(overlay), prediction.nearest_class))
    return views


def render_frame_uri(image: FloatArray) -> str:
    """Return a preprocessed image as a data URI."""
    return _encode_jpeg(_convert_to_uint8(image))


def _apply_transforms(image: FloatArray) -> dict[str, NDArray[Any]]:
    height, width = image.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), 30, 1)
    centre_crop = image[height // 10 : -height // 10, width // 10 : -width // 10]
    return {
        "Unchanged": image,
        "Rotated": cv2.warpAffine(image, rotation, (width, height), borderMode=cv2.BORDER_REFLECT),
        "Blurred": cv2.GaussianBlur(image, (0, 0), width / 100),
        "Cropped": cv2.resize(centre_crop, (width, height)),
    }


def _blend_saliency(image: FloatArray, saliency: FloatArray) -> NDArray[np.uint8]:
    opacity = MAX_OVERLAY_OPACITY * saliency[..., None]
    heatmap = cv2.applyColorMap(_convert_to_uint8(saliency), cv2.COLORMAP_INFERNO)
    blended = _convert_to_uint8(image)[..., None] * (1 - opacity) + heatmap * opacity
    return np.asarray(blended, np.uint8)


def _convert_to_uint8(image: FloatArray) -> NDArray[Any]:
    return cv2.convertScaleAbs(image, alpha=255)


def _encode_jpeg(image: NDArray[Any]) -> str:
    """Return an 8-bit greyscale or BGR image as a JPEG data URI."""
    jpeg = cv2.imencode(".jpg", image)[1].tobytes()
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
