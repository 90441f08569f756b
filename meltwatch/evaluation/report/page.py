"""Renders a report template to one self-contained HTML file."""

from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from meltwatch.evaluation.metrics import format_percent

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def write_page(output_path: Path, template_path: Path, **context: object) -> None:
    """Render a template that extends `base.html`. Every value in `context` is HTML-escaped."""
    environment = Environment(
        loader=FileSystemLoader([template_path.parent, TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = format_percent
    plotly_script = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    template = environment.get_template(template_path.name)
    html = template.render(plotly_script=Markup(plotly_script), **context)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    # A file name that is not valid UTF-8 contains lone surrogates, which cannot be encoded.
    output_path.write_text(html, encoding="utf-8", errors="replace")


def escape_chart_text(text: str) -> str:
    """Escape user-supplied `text`, in which Plotly would interpret HTML tags and links."""
    return str(escape(text))
