"""The depth model's HTML report and its Plotly figures."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from meltwatch.datasets.grooves.measurements import GrooveDataset
from meltwatch.evaluation.report.page import escape_chart_text, write_page
from meltwatch.models.depth.card import (
    DIRECTION_SIGNS,
    DepthCard,
    DepthInput,
    FloatArray,
    format_quantity,
)
from meltwatch.models.depth.model import DepthModel
from meltwatch.training.depth import metrics
from meltwatch.training.depth.diagnostics import compute_repeatability
from meltwatch.training.depth.regressor import DepthRegressor
from meltwatch.training.depth.validation import get_fold_count

type Figure = dict[str, Any]
"""A figure in Plotly's JSON schema."""
type Trace = dict[str, Any]

REFERENCE_LINE_STYLE = {"color": "#8c959f", "width": 1}


def write_report(
    path: Path,
    model: DepthModel,
    grooves: GrooveDataset,
    regressor: DepthRegressor,
    out_of_fold: FloatArray,
) -> None:
    """Write a self-contained HTML report to `path`.

    Args:
        model: The exported model. The metrics are computed on it, because it is what gets served.
        regressor: The same model before export, for its attention weights and loss curves.
        out_of_fold: The cross-validated prediction for each row of `grooves`.
    """
    card, settings, depths = model.card, grooves.settings, grooves.depths
    signs = np.array([DIRECTION_SIGNS[feature.direction] for feature in card.inputs])
    importances = metrics.compute_permutation_importances(model.predict_depths, settings)
    consistency = metrics.compute_physical_consistency(model.predict_depths, settings, signs)
    noise_std, noise_relative_deviation = metrics.compute_noise_sensitivity(
        model.predict_depths, settings
    )
    worst_rows = np.argsort(-np.abs(out_of_fold - depths))[:5]
    predictions = {"held out": out_of_fold, "fitted": model.predict_depths(settings)}
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        card=card,
        format_depth=lambda value: format_quantity(value, card.unit, 3),
        notes=grooves.notes,
        fold_count=get_fold_count(settings),
        repeatability=compute_repeatability(settings, depths),
        median_depth=np.median(depths),
        half_width=card.interval.compute_half_width(np.median(depths, keepdims=True))[0],
        inputs=zip(card.inputs, consistency, regressor.attention_weights, importances, strict=True),
        largest_errors=[
            (grooves.row_numbers[row], depths[row], out_of_fold[row]) for row in worst_rows
        ],
        noise_std=noise_std,
        noise_relative_deviation=noise_relative_deviation,
        parity_figure=_plot_parity(card, out_of_fold, grooves.row_numbers),
        taylor_figure=_plot_taylor_diagram(depths, predictions),
        attention_figure=_plot_attention(card, regressor.attention_weights, importances),
        dependence_figures=[
            *(_plot_partial_dependence(model, column) for column in range(len(signs))),
            *(_plot_dependence_contour(model, pair) for pair in _select_pairs(card, importances)),
        ],
        loss_figure=_plot_loss_curves(regressor.loss_curves),
    )


def _plot_parity(card: DepthCard, predicted: FloatArray, line_numbers: list[int]) -> Figure:
    measured = np.array(card.depths)
    limits = np.array([0, measured.max()])
    dashed = {**REFERENCE_LINE_STYLE, "dash": "dash"}
    hover_labels = [f"row {line_number}" for line_number in line_numbers]
    traces = [
        _create_trace("held out", measured, predicted, "markers", text=hover_labels),
        _create_trace("exact", limits, limits, line=REFERENCE_LINE_STYLE),
        _create_trace("tolerance", limits, limits + card.tolerance, line=dashed),
        _create_trace("tolerance", limits, limits - card.tolerance, showlegend=False, line=dashed),
    ]
    x_label, y_label = _format_depth_label(card, "Measured"), _format_depth_label(card, "Predicted")
    return _create_figure("Parity", x_label, y_label, traces)


def _plot_taylor_diagram(measured: FloatArray, predictions: Mapping[str, FloatArray]) -> Figure:
    """Plot the standard deviation relative to `measured` as radius, and arccos(r) as angle."""
    traces: list[Trace] = []
    for name, values in {**predictions, "measured": measured}.items():
        covariance = np.mean((values - values.mean()) * (measured - measured.mean()))
        correlation = np.clip(covariance / (values.std() * measured.std() or 1), -1, 1)
        angle_deg = np.degrees(np.arccos(correlation))
        point = {"r": [values.std() / measured.std()], "theta": [angle_deg]}
        marker = {"size": 14, "symbol": "star-open"} if name == "measured" else {"size": 9}
        traces.append({"name": name, "mode": "markers", "marker": marker, **point})
    max_angle_deg = max(trace["theta"][0] for trace in traces)
    max_radius = max(1.25, *(1.1 * trace["r"][0] for trace in traces))
    dotted = {**REFERENCE_LINE_STYLE, "dash": "dot"}
    for centred_rmse in (0.25, 0.5, 0.75):
        arc = 1 + centred_rmse * np.exp(1j * np.linspace(0, np.pi, 40))
        points = {"r": np.abs(arc).tolist(), "theta": np.angle(arc, deg=True).tolist()}
        traces.append({"mode": "lines", "line": dotted, "showlegend": False, **points})
    ticks = [-0.9, -0.5, 0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.99]
    polar = {
        "sector": [0, 90 if max_angle_deg <= 90 else 180],
        "radialaxis": {"range": [0, max_radius], "title": {"text": "Relative standard deviation"}},
        "angularaxis": {"tickvals": np.degrees(np.arccos(ticks)).tolist(), "ticktext": ticks},
    }
    traces = [{"type": "scatterpolar", **trace} for trace in traces]
    return {"data": traces, "layout": {"title": {"text": "Taylor diagram"}, "polar": polar}}


def _plot_attention(
    card: DepthCard, attention_weights: FloatArray, importances: FloatArray
) -> Figure:
    input_names = [escape_chart_text(feature.name) for feature in card.inputs]
    traces = [
        {"type": "bar", "name": name, "x": input_names, "y": fractions.tolist()}
        for name, fractions in (("importance", importances), ("gate", attention_weights))
    ]
    return _create_figure("Importance and the gate", "", "Fraction", traces)


def _plot_partial_dependence(model: DepthModel, column: int) -> Figure:
    feature = model.card.inputs[column]
    values = _sample_range(feature, 40)
    trace = _create_trace("mean", values, _compute_mean_depths(model, [column], values[:, None]))
    return _create_figure("", feature.name, _format_depth_label(model.card, "Mean"), [trace])


def _select_pairs(card: DepthCard, importances: FloatArray) -> list[tuple[int, int]]:
    """Return the column pairs among the three most important non-constant inputs."""
    ranked = np.argsort(-importances).tolist()
    varying = [column for column in ranked if card.inputs[column].low < card.inputs[column].high]
    return list(combinations(sorted(varying[:3]), 2))


def _plot_dependence_contour(model: DepthModel, columns: tuple[int, int]) -> Figure:
    x_feature, y_feature = (model.card.inputs[column] for column in columns)
    x, y = _sample_range(x_feature, 20), _sample_range(y_feature, 20)
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    z = _compute_mean_depths(model, list(columns), grid).reshape(len(y), len(x))
    contour = {"type": "contour", "x": x.tolist(), "y": y.tolist(), "z": z.tolist()}
    contour["colorscale"] = "Viridis"
    title = escape_chart_text(_format_depth_label(model.card, "Mean"))
    return _create_figure(title, x_feature.name, y_feature.name, [contour])


def _plot_loss_curves(curves: Mapping[str, list[float]]) -> Figure:
    traces = [{"name": name, "y": curve, "mode": "lines"} for name, curve in curves.items()]
    return _create_figure("Loss", "Step", "", traces, yaxis={"type": "log"}, showlegend=True)


def _compute_mean_depths(model: DepthModel, columns: list[int], values: FloatArray) -> FloatArray:
    background_rows = metrics.sample_background_rows(np.array(model.card.settings))
    return metrics.compute_partial_dependence(
        model.predict_depths, background_rows, columns, values
    )


def _create_figure(
    title: str, x_label: str, y_label: str, traces: list[Trace], **layout: Any
) -> Figure:
    axes = {
        "xaxis": {"title": {"text": escape_chart_text(x_label)}},
        "yaxis": {"title": {"text": escape_chart_text(y_label)}},
    }
    return {"data": traces, "layout": {"title": {"text": title}, **axes, **layout}}


def _create_trace(
    name: str, x: FloatArray, y: FloatArray, mode: str = "lines", **style: Any
) -> Trace:
    return {"name": name, "x": x.tolist(), "y": y.tolist(), "mode": mode, **style}


def _format_depth_label(card: DepthCard, prefix: str) -> str:
    return f"{prefix} depth ({card.unit})" if card.unit else f"{prefix} depth"


def _sample_range(feature: DepthInput, point_count: int) -> FloatArray:
    return np.linspace(feature.low, feature.high, point_count)
