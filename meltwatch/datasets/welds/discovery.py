"""Finds a data set's recordings and labels, from labels.csv or from one directory per class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from meltwatch.camera.recordings.images import list_image_names, list_visible_names
from meltwatch.camera.recordings.metadata import HEADER_FILE
from meltwatch.camera.recordings.opening import RECORDING_SUFFIXES, is_recording, open_recording
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.labels import LABEL_COLUMNS, LabelRow, parse_class_name, read_labels

LABEL_FILE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")
UNLABELLED_DIRECTORY_NAMES = ("unlabelled", "unlabeled")
MAX_CLASS_DIRECTORIES = 20


@dataclass(frozen=True)
class DatasetEntry:
    """An unopened recording and the label rows that refer to it."""

    name: str
    path: Path
    label_rows: list[LabelRow]
    labels_path: Path
    """The labels file or class directory, for error messages."""


def find_dataset_entries(directory: Path) -> list[DatasetEntry]:
    """Return the recordings of the data set in `directory`, in natural sort order."""
    if not directory.is_dir():
        raise InputError(
            f"There is no directory {directory}. Specify the directory that contains labels.csv."
        )
    names = {name.lower(): name for name in list_visible_names(directory)}
    labels_name = next((names[name] for name in LABEL_FILE_NAMES if name in names), None)
    if labels_name:
        return _find_entries_from_labels(directory, directory / labels_name)
    return _find_entries_from_class_directories(directory)


def _list_recording_names(directory: Path) -> list[str]:
    return [name for name in list_visible_names(directory) if is_recording(directory / name)]


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip("/\\")


def _get_name_stem(name: str) -> str:
    """Also remove the extension, which users omit, and leading zeros, which spreadsheets drop."""
    stem = _fold_name(name)
    stem = stem.rpartition(".")[0] if stem.endswith(RECORDING_SUFFIXES) else stem
    return stem.lstrip("0") if stem.isdecimal() else stem


_NAME_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, _fold_name, _get_name_stem)
"""From the strictest to the most lenient. The first that yields a match is used."""


def _get_lookup_keys(name: str) -> list[tuple[int, str]]:
    return [(rank, normalize(name)) for rank, normalize in enumerate(_NAME_NORMALIZERS)]


def _find_entries_from_labels(directory: Path, labels_path: Path) -> list[DatasetEntry]:
    rows_by_name: dict[str, list[LabelRow]] = {
        name: [] for name in _list_recording_names(directory)
    }
    names_by_key: dict[tuple[int, str], list[str]] = defaultdict(list)
    for name in rows_by_name:
        for key in _get_lookup_keys(name):
            names_by_key[key].append(name)
    for row in read_labels(labels_path):
        keys = _get_lookup_keys(row.weld_name)
        matches = next((names_by_key[key] for key in keys if key in names_by_key), [])
        if len(matches) != 1:
            _check_file_format(directory, row.weld_name)
            suggestions = matches or get_close_matches(row.weld_name[:200], rows_by_name, n=1)
            remedy = (
                f"Is it {' or '.join(suggestions)}?"
                if suggestions
                else "Give its file or directory name."
            )
            raise InputError(
                f"{labels_path}, row {row.row_number}: there is no recording {row.weld_name!r} "
                f"in {directory}. {remedy}"
            )
        rows_by_name[matches[0]].append(row)
    return [
        DatasetEntry(name, directory / name, rows, labels_path)
        for name, rows in rows_by_name.items()
    ]


def _check_file_format(directory: Path, name: str) -> None:
    """If `directory` has the file `name`, raise the error that explains why it cannot be read."""
    if name in list_visible_names(directory) and (directory / name).is_file():
        open_recording(directory / name).close()


def _find_entries_from_class_directories(directory: Path) -> list[DatasetEntry]:
    children = (directory / name for name in list_visible_names(directory))
    subdirectories = [path for path in children if path.is_dir()]
    entries = []
    if not _contains_welds_directly(directory, subdirectories):
        entries = [entry for path in subdirectories for entry in _find_class_entries(path)]
    if not any(entry.label_rows for entry in entries):
        raise InputError(
            f"{directory} has no labels.csv. Add one with the columns {','.join(LABEL_COLUMNS)}, "
            "or sort the recordings into one directory per class."
        )
    return entries


def _contains_welds_directly(directory: Path, subdirectories: list[Path]) -> bool:
    """Detect a directory of welds that lacks labels.csv, which must not yield a class per weld."""
    name_prefixes = {re.sub(r"[\W\d_]+|class", "", path.name.lower()) for path in subdirectories}
    return (
        len(subdirectories) > MAX_CLASS_DIRECTORIES
        or (len(subdirectories) > 1 and len(name_prefixes) == 1 and name_prefixes != {""})
        or any((path / HEADER_FILE).is_file() for path in subdirectories)
        or any((directory / name).is_file() for name in _list_recording_names(directory))
    )


def _find_class_entries(class_directory: Path) -> list[DatasetEntry]:
    """Images directly in `class_directory` form one weld, because their origin is unknown."""
    label = parse_class_name(class_directory.name, str(class_directory))
    paths = {
        f"{class_directory.name}/{name}": class_directory / name
        for name in _list_recording_names(class_directory)
    }
    if is_recording(class_directory) and list_image_names(class_directory):
        paths[class_directory.name] = class_directory
    if label in UNLABELLED_DIRECTORY_NAMES:
        return [DatasetEntry(name, path, [], class_directory) for name, path in paths.items()]
    if not paths:
        raise InputError(
            f"The class directory {class_directory} has no frames. Add some, or remove it."
        )
    return [
        DatasetEntry(name, path, [LabelRow(0, name, 0, None, label)], class_directory)
        for name, path in paths.items()
    ]
