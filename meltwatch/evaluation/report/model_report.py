"""The HTML report on a penetration model."""

from pathlib import Path

from meltwatch.evaluation.assessment import SIMULATED_MODEL_MESSAGE, UNKNOWN_ACCURACY_MESSAGE
from meltwatch.evaluation.dataset_evaluation import Evaluation
from meltwatch.evaluation.report import charts, images
from meltwatch.evaluation.report.page import TEMPLATE_DIRECTORY, write_page
from meltwatch.evaluation.report.projection import project_embeddings
from meltwatch.evaluation.training_history import TrainingHistory, read_training_history
from meltwatch.models.penetration.bundle import ModelBundle
from meltwatch.models.penetration.classifier import FrameClassifier


def write_model_report(
    output_path: Path, model: ModelBundle, evaluation: Evaluation | None
) -> None:
    """Write one HTML file. If `evaluation` is None, it states that the accuracy is unknown."""
    history = read_training_history(model.directory)
    if evaluation:
        assessment = evaluation.trust
    elif model.card.simulated:
        assessment = f"{UNKNOWN_ACCURACY_MESSAGE} {SIMULATED_MODEL_MESSAGE}"
    else:
        assessment = UNKNOWN_ACCURACY_MESSAGE
    write_page(
        output_path,
        TEMPLATE_DIRECTORY / "model.html",
        model=model,
        assessment=assessment,
        evaluation=evaluation,
        history=history,
        training_figures=_create_training_figures(history),
        **(_create_evaluation_context(model, evaluation) if evaluation else {}),
    )


def _create_training_figures(history: TrainingHistory) -> list[charts.PlotlyObject]:
    figures = [
        charts.create_training_curve(title, values)
        for title, values in history.curves.items()
        if values
    ]
    if history.accuracy_by_labels:
        figures.insert(0, charts.create_learning_curve(history.accuracy_by_labels))
    return figures


def _create_evaluation_context(model: ModelBundle, evaluation: Evaluation) -> dict[str, object]:
    """Return the template variables that exist only for an evaluated model."""
    classifier = FrameClassifier(model, evaluation.network, "cpu")
    sampled_frames = evaluation.sampled_frames
    embeddings = classifier.embed_images([frame.image for frame in sampled_frames])
    points, projection_method = project_embeddings(embeddings)
    has_network = classifier.network.prototypes is not None
    return {
        "has_network": has_network,
        "reliability_figure": charts.create_reliability_diagram(evaluation.calibration),
        "embedding_figure": charts.create_embedding_scatter(sampled_frames, points),
        "projection_method": projection_method,
        "saliency_rows": [
            (frame, images.render_saliency_views(frame.image, classifier))
            for frame in images.select_typical_frames(sampled_frames)
            if has_network
        ],
        "worst_frames": [
            (frame, images.render_frame_uri(frame.image)) for frame in evaluation.worst_frames
        ],
    }
