"""Backs up a data directory while its station runs, restores one, and copies its files."""

import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from meltwatch.camera.recordings.metadata import (
    HEADER_FILE,
    TIMESTAMPS_FILE,
    format_image_stem,
    read_header,
    read_timestamps,
)
from meltwatch.core.errors import InputError
from meltwatch.models.directory import CARD_FILE_NAME, write_model_directory
from meltwatch.models.penetration.bundle import ModelBundle, get_onnx_path, load_model
from meltwatch.service.history.directories import create_output_directory
from meltwatch.service.storage.audit import STATION_CLIENT, insert_audit_entry
from meltwatch.service.storage.connection import Connection
from meltwatch.service.storage.data_directory import (
    LOCK_FILE,
    DirectoryLock,
    get_model_directory,
    get_recording_directory,
)
from meltwatch.service.storage.recordings import mark_recording_deleted
from meltwatch.service.storage.snapshot import (
    copy_database,
    count_welds,
    list_model_identities,
    list_recordings_on_disk,
    open_stored_database,
)

PNG_TRAILER = b"IEND\xaeB`\x82"


@dataclass(frozen=True)
class BackupSummary:
    weld_count: int
    recording_count: int
    model_count: int

    def __str__(self) -> str:
        return (
            f"{self.weld_count} welds, {self.recording_count} recordings "
            f"and {self.model_count} models"
        )


def create_backup(
    data_directory: Path, output_directory: Path, all_recordings: bool
) -> BackupSummary:
    """Copy a snapshot of the database, the models, and the labelled recordings.

    The copy has the schema version of the original.

    Args:
        all_recordings: Also copy the complete recordings that have no labels.
    """
    with _copy_data_directory(data_directory, output_directory, all_recordings) as (_, summary):
        return summary


def restore_backup(backup_directory: Path, data_directory: Path) -> BackupSummary:
    """Copy a backup to `data_directory`, which must be new or empty."""
    if (data_directory / LOCK_FILE).exists():
        DirectoryLock(data_directory).close()  # Raises if a station is using the directory.
    with _copy_data_directory(backup_directory, data_directory, True) as (connection, summary):
        insert_audit_entry(connection, "restore", str(summary), STATION_CLIENT)
    return summary


def copy_model(data_directory: Path, model: ModelBundle) -> Path:
    """Copy `model` into `data_directory`, unless an intact copy is there, and return its directory.

    The copy allows a rollback after the original has been retrained or deleted.
    """
    target = get_model_directory(data_directory, model.identity)
    with suppress(InputError):
        if load_model(target).identity == model.identity:
            return target
    shutil.rmtree(target, ignore_errors=True)
    with write_model_directory(target) as staging_directory:
        shutil.copyfile(model.directory / CARD_FILE_NAME, staging_directory / CARD_FILE_NAME)
        for network, onnx_path in model.onnx_paths.items():
            shutil.copyfile(onnx_path, get_onnx_path(staging_directory, network))
    return target


def check_recording(directory: Path) -> None:
    """Raise InputError unless every frame of the recording has a complete PNG file."""
    remedy = "Restore the recording from an intact backup, or remove its labels."
    try:
        expected_count, frame_numbers = read_header(directory).frames, read_timestamps(directory)
        if len(frame_numbers) < (expected_count or 1):
            raise InputError(f"{directory / TIMESTAMPS_FILE} is truncated. {remedy}")
        for frame_number in frame_numbers:
            path = directory / f"{format_image_stem(frame_number)}.png"
            with path.open("rb") as image_file:
                image_file.seek(max(0, path.stat().st_size - len(PNG_TRAILER)))
                if image_file.read() != PNG_TRAILER:
                    raise InputError(f"{path} is empty or truncated. {remedy}")
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing. {remedy}") from error


def copy_recording(source: Path, target: Path, required: bool) -> bool:
    """Copy the recording directory `source`. Return False if retention deleted it meanwhile.

    Args:
        required: Raise InputError if the recording is missing or damaged.
    """
    if required and source.exists():
        check_recording(source)
    try:
        # Metadata first, so that the copy of a growing recording lists no image that it lacks.
        target.mkdir(parents=True)
        for name in (HEADER_FILE, TIMESTAMPS_FILE):
            with suppress(FileNotFoundError):
                shutil.copyfile(source / name, target / name)
        ignore = shutil.ignore_patterns(HEADER_FILE, TIMESTAMPS_FILE)
        shutil.copytree(
            source, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    except OSError as error:
        if source.exists():
            raise InputError(
                f"{source} could not be copied. Check the destination's free space."
            ) from error
        if required:
            raise InputError(f"{source} is missing. Restore it, or remove its labels.") from error
    if not source.exists():
        shutil.rmtree(target, ignore_errors=True)
    return target.exists()


@contextmanager
def _copy_data_directory(
    source_directory: Path, output_directory: Path, all_recordings: bool
) -> Generator[tuple[Connection, BackupSummary]]:
    """Yield a connection to the staged copy, which moves to `output_directory` after the block."""
    with (
        open_stored_database(source_directory) as source,
        create_output_directory(output_directory) as staging_directory,
        copy_database(source, staging_directory) as target,
    ):
        identities = list_model_identities(target)
        for identity in identities:
            model = load_model(get_model_directory(source_directory, identity))
            copy_model(staging_directory, model)
        recording_count = _copy_recordings(
            target, source_directory, staging_directory, all_recordings
        )
        yield target, BackupSummary(count_welds(target), recording_count, len(identities))


def _copy_recordings(
    target: Connection, source_directory: Path, target_directory: Path, all_recordings: bool
) -> int:
    """Return the number of copied recordings. The others are marked as deleted in `target`."""
    copied_count = 0
    for weld_id, is_complete, has_labels in list_recordings_on_disk(target):
        is_selected = has_labels or (all_recordings and is_complete)
        if is_selected and copy_recording(
            get_recording_directory(source_directory, weld_id),
            get_recording_directory(target_directory, weld_id),
            required=has_labels,
        ):
            copied_count += 1
        else:
            mark_recording_deleted(target, weld_id)
    return copied_count
