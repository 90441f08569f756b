"""Checks of the execution providers, the models, and their compatibility with the source."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import onnxruntime

from meltwatch.camera.frame import SourceInfo
from meltwatch.core.errors import InputError
from meltwatch.models.depth.model import DepthModel
from meltwatch.models.penetration.bundle import DEMO_DIRECTORY, get_onnx_path, load_model
from meltwatch.models.penetration.card import ModelCard
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.encoder import Encoder
from meltwatch.models.session import has_cuda_driver
from meltwatch.service.config.settings import Settings
from meltwatch.service.doctor.finding import Finding
from meltwatch.service.pipeline.batch_predictor import BatchPredictor
from meltwatch.service.station.compatibility import find_incompatibilities, find_inhibit_fault


def check_providers(requires_cuda: bool) -> Finding:
    """Run the demo network on CUDA, if that is required or an NVIDIA driver is installed.

    Neither ONNX Runtime's provider list nor an open session proves that the GPU can run a network.
    """
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    if not requires_cuda and not has_cuda_driver():
        return Finding("ok", "Providers", f"{runtime} runs on the CPU. There is no NVIDIA driver.")
    try:
        Encoder(get_onnx_path(DEMO_DIRECTORY, "small"), "cuda")
    except InputError as error:
        if requires_cuda:
            return Finding("problem", "Providers", str(error))
        remedy = "Install the `cuda` extra, then run `meltwatch check-gpu`."
        return Finding("note", "Providers", f"{runtime} cannot use the NVIDIA driver. {remedy}")
    return Finding("ok", "Providers", f"{runtime} runs on CUDA and on the CPU.")


def find_model_card(model_path: str | None) -> ModelCard | None:
    """Return the model's card, or None if it cannot be loaded, which `check_model` reports."""
    try:
        return load_model(model_path).card if model_path else None
    except InputError:
        return None


def check_model(
    model_path: str, settings: Settings, source_info: SourceInfo | None
) -> Iterator[Finding]:
    """Load and time a model as the inference process does, and apply the readiness rules."""
    try:
        model = load_model(model_path)
        classifier = FrameClassifier(model, settings.network, settings.provider)
        with ThreadPoolExecutor(1) as executor:
            frame_time_s = BatchPredictor(classifier, executor).frame_time_s
    except InputError as error:
        yield Finding("problem", "Model", str(error))
        return
    card = model.card
    subject = f"The {settings.network} network" if card.has_network else "The detector"
    yield Finding(
        "ok",
        "Model",
        f"{model_path}: {', '.join(card.classes)} at {card.width}x{card.height}, from "
        f"{'simulated' if card.simulated else 'real'} welds. {subject} takes "
        f"{frame_time_s * 1000:.2f} ms per frame on {classifier.provider}.",
    )
    faults = [
        find_inhibit_fault(model, source_info, frame_time_s),
        *find_incompatibilities(model, source_info, frame_time_s),
    ]
    for fault in filter(None, dict.fromkeys(faults)):
        yield Finding("problem", "Model", fault.message)


def check_depth_model(model_path: str) -> Finding:
    try:
        input_names = DepthModel(model_path).input_names
    except InputError as error:
        return Finding("problem", "Depth model", str(error))
    return Finding("ok", "Depth model", f"{model_path}: {', '.join(input_names)}.")
