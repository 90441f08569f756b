"""The pipeline of `meltwatch train`: train, export, calibrate, evaluate and write the model."""

import hashlib
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from meltwatch.calibration.ood import DETECTOR_CREDIT
from meltwatch.calibration.teach import calibrate_network, create_card
from meltwatch.datasets.welds.sampling import UNLABELLED
from meltwatch.datasets.welds.splits import count_labelled_frames
from meltwatch.evaluation.dataset_evaluation import Evaluation, evaluate_model
from meltwatch.evaluation.report.model_report import write_model_report
from meltwatch.evaluation.training_history import TrainingHistory, write_training_history
from meltwatch.models.directory import compute_sha256, write_card, write_model_directory
from meltwatch.models.penetration.bundle import ModelBundle, get_onnx_path, load_model
from meltwatch.models.penetration.card import ModelCard, NetworkCard, NetworkName, Provenance
from meltwatch.models.penetration.preprocessing import preprocess_frame
from meltwatch.training.functional import get_image_batch
from meltwatch.training.penetration.data import TrainingData
from meltwatch.training.penetration.export import export_onnx, verify_export
from meltwatch.training.penetration.learning_curve import (
    LEARNING_CURVE_NOTE,
    compute_learning_curve,
)
from meltwatch.training.penetration.networks import (
    InferenceNetwork,
    TextureExtractor,
    needs_texture_features,
)
from meltwatch.training.penetration.presets import Preset
from meltwatch.training.penetration.stages import TrainingResult, train_networks
from meltwatch.training.runtime import get_rank

REPORT_FILENAME = "report.html"
REFIT_NOTE = (
    "These figures are from a first run. Because the data set is small, the model was then trained "
    "again with the same settings and the validation welds included."
)
VERIFICATION_FRAME_COUNT = 8


def train_model(
    data: TrainingData, preset: Preset, seed: int, output_directory: Path, small_only: bool = False
) -> Evaluation | None:
    """Train a model, and replace `output_directory` atomically with it and its report.

    An interrupted run resumes from checkpoints in a hidden sibling of `output_directory`.

    Args:
        small_only: Omit the full network from `output_directory`.

    Returns:
        The small network's evaluation on the validation welds. None if there are no validation
        welds, and on every rank but 0.
    """
    output_directory = output_directory.resolve()
    texture_extractor = None
    if needs_texture_features(data.samples["small"]):
        texture_extractor = TextureExtractor(preset.texture_weights)
    else:
        preset = replace(preset, texture_weights=None)
    checkpoint_root = output_directory.with_name(f".{output_directory.name}.checkpoints")

    def train_on_split(split: TrainingData) -> TrainingResult:
        directory = checkpoint_root / _compute_run_key(split, preset, seed)
        return train_networks(
            split.samples, split.ok_classes, preset, texture_extractor, seed, directory
        )

    def write_model(directory: Path, result: TrainingResult, split: TrainingData) -> ModelBundle:
        networks = {
            name: _export_and_calibrate(directory, name, InferenceNetwork(network), split, seed)
            for name, network in result.networks.items()
        }
        write_card(directory, _create_card(split, preset, seed, networks))
        return load_model(directory)

    result = train_on_split(data)
    learning_curve = compute_learning_curve(data, texture_extractor, preset.learning_curve, seed)
    refit_result = train_on_split(data.refit_data) if data.refit_data else None
    if get_rank() != 0:
        return None
    with write_model_directory(output_directory) as staging_directory:
        model = write_model(staging_directory, result, data)
        evaluations = {}
        if validation := data.validation_dataset:
            evaluations = {
                name: evaluate_model(validation, model, name) for name in result.networks
            }
        history = _create_history(result, learning_curve, evaluations)
        write_training_history(staging_directory, history)
        evaluation = evaluations.get("small")
        if refit_result and data.refit_data and evaluation:
            model = write_model(staging_directory, refit_result, data.refit_data)
            evaluation.trust += f" {REFIT_NOTE}"
        if small_only:
            get_onnx_path(staging_directory, "full").unlink(missing_ok=True)
            networks = {"small": model.get_network("small")}
            write_card(staging_directory, model.card.model_copy(update={"networks": networks}))
        write_model_report(
            staging_directory / REPORT_FILENAME, load_model(staging_directory), evaluation
        )
    shutil.rmtree(checkpoint_root)
    return evaluation


def _compute_run_key(data: TrainingData, preset: Preset, seed: int) -> str:
    """Hash the frames, labels, initial weights and settings, to name the checkpoint directory."""
    sample_fields = dict(vars(data.samples["small"]))
    weight_paths = map(Path, _get_initial_weights(preset))
    weight_hashes = [compute_sha256(path) for path in weight_paths if path.is_file()]
    settings = version("meltwatch"), preset, weight_hashes, seed
    labelling = data.ok_classes, sample_fields.pop("classes")
    digest = hashlib.sha256(repr((settings, data.preprocessing, labelling)).encode())
    for array in sample_fields.values():
        digest.update(array.data)
    return digest.hexdigest()[:16]


def _export_and_calibrate(
    directory: Path, name: NetworkName, network: InferenceNetwork, data: TrainingData, seed: int
) -> NetworkCard:
    """Write and verify the ONNX file, and return its calibrated entry for the model card."""
    path = get_onnx_path(directory, name)
    sample, preprocessing = data.samples[name], data.preprocessing[name]
    export_onnx(network, sample.images.shape[1:], path)
    indices = np.linspace(0, len(sample.weld_indices) - 1, VERIFICATION_FRAME_COUNT).astype(int)
    inference_images = []
    for index in indices:
        with data.training_welds[sample.weld_indices[index]].open_recording() as recording:
            frame = recording.read_frame(int(sample.frame_numbers[index]))
            inference_images.append(
                preprocess_frame(frame.pixels, recording.info.bit_depth, preprocessing)
            )
    verify_export(network, get_image_batch(sample, indices), path, inference_images)
    return calibrate_network(
        path,
        network.embedding_network.architecture,
        preprocessing,
        data.training_welds,
        sample,
        data.ok_classes,
        data.dark_threshold,
        seed,
    )


def _create_card(
    data: TrainingData, preset: Preset, seed: int, networks: dict[NetworkName, NetworkCard]
) -> ModelCard:
    training_label_count = int(np.sum(data.samples["small"].class_indices != UNLABELLED))
    validation_welds = data.validation_dataset.welds if data.validation_dataset else []
    attributions = map(_format_attribution, _get_initial_weights(preset))
    provenance = Provenance(
        preset=preset.name,
        seed=seed,
        labelled_frames=training_label_count + count_labelled_frames(validation_welds),
        welds={weld.fingerprint: weld.name for weld in data.training_welds},
        credits=list(dict.fromkeys([DETECTOR_CREDIT, *attributions])),
    )
    return create_card(data.dataset, data.ok_classes, data.dark_threshold, networks, provenance)


def _get_initial_weights(preset: Preset) -> list[str]:
    """Return the timm names or file paths of the pretrained weights that `preset` uses."""
    candidates = [preset.texture_weights, preset.teacher.weights if preset.teacher else None]
    return [weights for weights in candidates if weights]


def _format_attribution(weights: str) -> str:
    if Path(weights).is_file():
        return f"Weights from the file {Path(weights).name}"
    return f"Pretrained weights timm/{weights}, from Ross Wightman's PyTorch Image Models"


def _create_history(
    result: TrainingResult,
    learning_curve: dict[int, float],
    evaluations: dict[NetworkName, Evaluation],
) -> TrainingHistory:
    return TrainingHistory(
        curves={
            f"{stage}: {name.replace('knn_', 'kNN ')}": [round(value, 4) for _, value in points]
            for stage, curves in result.curves_by_stage.items()
            for name, points in curves.items()
        },
        accuracy_by_labels=learning_curve,
        validation_accuracy={
            name: evaluation.accuracy
            for name, evaluation in evaluations.items()
            if evaluation.accuracy is not None
        },
        notes=[LEARNING_CURVE_NOTE] if learning_curve else [],
    )
