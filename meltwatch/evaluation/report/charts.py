"""The charts of a model report, as Plotly figures made of plain lists and dicts."""

from itertools import cycle
from typing import Any

from meltwatch.core.arrays import FloatArray
from meltwatch.evaluation.metrics import CalibrationBin
from meltwatch.evaluation.report.page import escape_chart_text
from meltwatch.evaluation.weld_scoring import ExampleFrame

type PlotlyObject = dict[str, Any]
"""A figure, a trace or an axis."""

MARKER_SYMBOLS = ("circle", "x", "square", "diamond", "triangle-up", "cross")


def create_reliability_diagram(bins: list[CalibrationBin]) -> PlotlyObject:
    diagonal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": {"color": "#aaa", "dash": "dot"}}
    measured = {
        "x": [calibration_bin.p_ok for calibration_bin in bins],
        "y": [calibration_bin.good_share for calibration_bin in bins],
        "text": [str(calibration_bin.frames) for calibration_bin in bins],
        "textposition": "top center",
        "mode": "markers+text",
        "marker": {"size": 10, "color": "#0072b2"},
        "cliponaxis": False,
    }
    x_axis, y_axis = _create_percent_axis("p_ok"), _create_percent_axis("Fraction labelled good")
    return _create_figure([diagonal, measured], "", x_axis, y_axis)


def create_learning_curve(accuracy_by_label_count: dict[int, float]) -> PlotlyObject:
    label_counts = sorted(accuracy_by_label_count)
    accuracies = [accuracy_by_label_count[count] for count in label_counts]
    trace = {"x": label_counts, "y": accuracies, "mode": "lines+markers"}
    x_axis = {"title": {"text": "Labelled frames"}, "type": "log", "tickvals": label_counts}
    title = "Accuracy against labels used"
    return _create_figure([trace], title, x_axis, _create_percent_axis("Accuracy"))


def create_training_curve(title: str, values: list[float]) -> PlotlyObject:
    """Plot `values`, which are evenly spaced over one training stage."""
    trace = {"x": [step / len(values) for step in range(1, len(values) + 1)], "y": values}
    x_axis = _create_percent_axis("Stage progress")
    return _create_figure([trace], escape_chart_text(title), x_axis, {})


def create_embedding_scatter(frames: list[ExampleFrame], points: FloatArray) -> PlotlyObject:
    """Plot `frames` at `points` (n, 2), with a colour and a marker symbol for each label."""
    labels = sorted({frame.label or "" for frame in frames}, reverse=True)
    traces = []
    for label, symbol in zip(labels, cycle(MARKER_SYMBOLS), strict=False):
        indices = [index for index, frame in enumerate(frames) if (frame.label or "") == label]
        tooltips = [f"{frames[index].weld_name}, frame {frames[index].number}" for index in indices]
        traces.append(
            {
                "name": escape_chart_text(label or "unlabelled"),
                "x": points[indices, 0].tolist(),
                "y": points[indices, 1].tolist(),
                "text": list(map(escape_chart_text, tooltips)),
                "hoverinfo": "text+name",
                "mode": "markers",
                "marker": {"symbol": symbol} if label else {"color": "#ccc"},
                "zorder": int(bool(label)),
            }
        )
    hidden_axis = {"visible": False}
    return _create_figure(traces, "", hidden_axis, hidden_axis, show_legend=True)


def _create_percent_axis(title: str) -> PlotlyObject:
    return {"title": {"text": title}, "tickformat": ".0%"}


def _create_figure(
    traces: list[PlotlyObject],
    title: str,
    x_axis: PlotlyObject,
    y_axis: PlotlyObject,
    show_legend: bool = False,
) -> PlotlyObject:
    layout = {"title": {"text": title}, "xaxis": x_axis, "yaxis": y_axis, "showlegend": show_legend}
    return {"data": traces, "layout": layout}
