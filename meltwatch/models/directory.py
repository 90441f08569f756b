"""The layout that all model directories share: `card.json`, and the ONNX files that it hashes."""

import hashlib
import json
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from meltwatch.core.atomic_directory import replace_directory
from meltwatch.core.errors import InputError, format_validation_error

BUNDLED_DIRECTORY = Path(__file__).parent.parent / "bundled"
CARD_FILE_NAME = "card.json"
MAX_CARD_BYTES = 32 * 2**20
REPLACEABLE_FILE_NAMES = {CARD_FILE_NAME, "training.json", "report.html", ".DS_Store", "Thumbs.db"}
"""The files, besides `*.onnx`, that may be deleted when a model directory is replaced."""


def compute_sha256(path: Path) -> str:
    """Return the SHA-256 digest of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify_onnx_file(path: Path, expected_sha256: str) -> None:
    """Raise InputError unless the file at `path` exists and has the digest that its card lists."""
    remedy = "Copy the whole model directory again."
    if not path.is_file():
        raise InputError(f"{path} is missing. {remedy}")
    if compute_sha256(path) != expected_sha256:
        raise InputError(
            f"{path} is truncated or belongs to another model: its SHA-256 differs from that in "
            f"{CARD_FILE_NAME}. {remedy}"
        )


def read_card[CardType: BaseModel](directory: Path, card_type: type[CardType]) -> CardType:
    """Read and validate the card of a model directory, or raise InputError.

    Args:
        directory: The model directory.
        card_type: The card's schema. The defaults of its fields `format` and `version` are the
            only supported values.
    """
    path = directory / CARD_FILE_NAME
    if not path.is_file():
        cause = f"has no {CARD_FILE_NAME}" if directory.exists() else "does not exist"
        raise InputError(
            f"The model {directory} {cause}. Specify the output directory of a training run."
        )
    if path.stat().st_size > MAX_CARD_BYTES:
        raise InputError(
            f"{path} exceeds the limit of {MAX_CARD_BYTES >> 20} MiB for a model card. "
            "Copy the model again."
        )
    try:
        return card_type.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(_format_card_error(path, card_type, error)) from error


def _format_card_error(path: Path, card_type: type[BaseModel], error: ValidationError) -> str:
    """Report an unsupported format or version first, because it explains all other errors."""
    invalid_values = {detail["loc"]: detail["input"] for detail in error.errors()}
    remedies = {"format": "Specify a model of that format", "version": "Upgrade Meltwatch"}
    for key, remedy in remedies.items():
        if (key,) in invalid_values:
            return (
                f"{path} has the {key} {invalid_values[key,]!r}, but the expected {key} is "
                f"{card_type.model_fields[key].default!r}. {remedy}."
            )
    return (
        f"{path} is damaged ({format_validation_error(error)}). "
        "Copy the model again, or retrain it."
    )


def write_card(directory: Path, card: BaseModel) -> None:
    (directory / CARD_FILE_NAME).write_text(card.model_dump_json() + "\n", encoding="utf-8")


def check_replaceable(output_directory: Path) -> None:
    """Raise InputError unless `output_directory` is absent, is empty or holds only a model.

    A mistyped `--out` thus never deletes a user's files.
    """
    if not output_directory.exists():
        return
    if output_directory.is_dir() and not any(output_directory.iterdir()):
        return
    if not _has_model_card(output_directory):
        raise InputError(
            f"{output_directory} exists and is not a model directory. "
            "Specify a new or empty directory."
        )
    for path in sorted(output_directory.iterdir()):
        if path.name not in REPLACEABLE_FILE_NAMES and path.suffix != ".onnx":
            raise InputError(
                f"{output_directory} contains {path.name}, which is not a model file and would "
                "be deleted. Move it, or specify another directory."
            )


def _has_model_card(directory: Path) -> bool:
    """Return whether `directory` has a Meltwatch card, of any format and version."""
    try:
        card = json.loads((directory / CARD_FILE_NAME).read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(card, dict) and str(card.get("format")).startswith("meltwatch-")


def write_model_directory(output_directory: Path) -> AbstractContextManager[Path]:
    """Yield a staging directory that replaces the model in `output_directory` on success."""
    return replace_directory(output_directory, check_replaceable)
