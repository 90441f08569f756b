"""The options that several commands share."""

from typing import Annotated, Literal

import typer

from meltwatch.core.errors import InputError

ModelOption = Annotated[str, typer.Option("--model", description="A model directory, or demo.")]
FpsOption = Annotated[float | None, typer.Option("--fps", description="The camera's frame rate.")]
JsonOption = Annotated[bool, typer.Option("--json", description="Print JSON.")]
NetworkOption = Annotated[
    Literal["small", "full"],
    typer.Option("--network", description="Which network of the model to run."),
]
ProviderOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option("--provider", description="The ONNX Runtime execution provider."),
]
RoiOption = Annotated[
    str | None,
    typer.Option("--roi", metavar="X,Y,W,H", description="The region of interest, in pixels."),
]


def parse_roi(text: str) -> tuple[int, int, int, int]:
    """Parse the value of `--roi`."""
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise InputError(f"--roi {text} must be four integers: X,Y,W,H.") from None
    return x, y, width, height
