"""`training.json` in a model directory: the training curves and accuracies that reports show."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from meltwatch.core.errors import InputError, format_validation_error

HISTORY_FILE_NAME = "training.json"


class TrainingHistory(BaseModel):
    """Every field is optional, and the report omits the empty ones."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal["meltwatch-training"] = "meltwatch-training"
    version: Literal[1] = 1
    curves: dict[str, list[float]] = {}
    """By chart title: the values at evenly spaced steps of a training stage."""
    accuracy_by_labels: dict[int, float] = {}
    """The learning curve: validation accuracy by the number of labelled frames used."""
    validation_accuracy: dict[str, float] = {}
    """By network name: `small` and `full`."""
    notes: list[str] = []


def write_training_history(model_directory: Path, history: TrainingHistory) -> None:
    path = model_directory / HISTORY_FILE_NAME
    path.write_text(history.model_dump_json(indent=1), encoding="utf-8")


def read_training_history(model_directory: Path) -> TrainingHistory:
    """Return the stored history, or an empty one if `model_directory` has no history file."""
    path = model_directory / HISTORY_FILE_NAME
    if not path.exists():
        return TrainingHistory()
    try:
        return TrainingHistory.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path} is damaged or from a newer Meltwatch ({format_validation_error(error)}). "
            "Update Meltwatch, or delete the file: only reports use it."
        ) from error
