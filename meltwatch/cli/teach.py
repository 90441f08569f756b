"""`meltwatch teach`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.cli.options import RoiOption, parse_roi
from meltwatch.core.errors import InputError

commands = typer.Typer()


@commands.command("teach")
def run_teach(
    dataset: Annotated[
        Path, typer.Argument(description="A directory of recordings, with labels.csv.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", description="The model directory to write.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            description="The base model's directory, or demo. Without it, good labels are enough."
        ),
    ] = None,
    ok_classes: Annotated[
        list[str] | None,
        typer.Option(
            "--ok",
            description="A class of acceptable welds; by default the base model's, or penetrated.",
        ),
    ] = None,
    roi: RoiOption = None,
) -> None:
    """Make a first model from good welds, or recalibrate a model. It needs no torch."""
    from meltwatch.calibration.summary import describe_validation
    from meltwatch.calibration.teach import teach_first_model, teach_model
    from meltwatch.datasets.welds.dataset import open_dataset
    from meltwatch.models.penetration.bundle import load_model

    if model is not None and roi is not None:
        raise InputError("--roi does not apply with --model, which has its own. Omit one of them.")
    region = None if roi is None else parse_roi(roi)
    base_model = None if model is None else load_model(model)
    welds, good_classes = open_dataset(dataset), ok_classes or ()
    if base_model:
        card = teach_model(welds, base_model, output_directory, good_classes).card
    else:
        card = teach_first_model(welds, output_directory, good_classes, region).card
    typer.echo(
        f"Wrote {output_directory}: {', '.join(card.classes)}, from "
        f"{card.provenance.labelled_frames} labelled frames"
        f"{' (simulated)' if card.simulated else ''}. "
        "Check it on other welds with `meltwatch evaluate`."
    )
    for sentence in describe_validation(card):
        typer.echo(sentence)
    if any(each.detector and not each.detector.min_motion for each in card.networks.values()):
        typer.echo(
            "Warning: the model cannot detect a still image, because the good frames show too "
            "little motion. Label intervals of consecutive frames, and teach again.",
            err=True,
        )
    if base_model and base_model.card.has_idle_prototype and not card.has_idle_prototype:
        typer.echo(
            "Warning: only dark frames are now idle. If the plate is lit, label an interval with "
            "the laser off as idle and teach again, or good welds will not pass.",
            err=True,
        )
