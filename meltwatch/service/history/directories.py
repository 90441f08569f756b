"""Temporary and output directories whose remains can be removed after their process is killed."""

import asyncio
import fcntl
import shutil
import tempfile
from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.service.storage.data_directory import STAGING_PREFIX

TEMPORARY_PREFIX = "meltwatch-temporary-"
OWNER_FILE = ".owner"
"""In a temporary directory: locked by its process, and lists the entries being moved out."""


@contextmanager
def create_output_directory(output_directory: Path) -> Generator[Path]:
    """Yield a staging directory, and move its entries to `output_directory` on success.

    `output_directory` must be new or empty, apart from the partial output of a killed attempt,
    which is removed first.
    """
    if output_directory.is_dir():
        _remove_interrupted_output(output_directory)
    is_empty_directory = output_directory.is_dir() and not any(output_directory.iterdir())
    if output_directory.exists() and not is_empty_directory:
        raise InputError(
            f"{output_directory} already exists and is not empty. Name a new directory."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    # A subdirectory and not a sibling, because `output_directory` may be a mount point.
    with _create_locked_directory(STAGING_PREFIX, output_directory) as staging_directory:
        yield staging_directory
        owner_path = staging_directory / OWNER_FILE
        # Files last, so that the database never appears without its recordings and models.
        paths = sorted(set(staging_directory.iterdir()) - {owner_path}, key=Path.is_file)
        owner_path.write_text("\n".join(path.name for path in paths), "utf-8")
        for path in paths:
            path.rename(output_directory / path.name)


@asynccontextmanager
async def create_temporary_directory() -> AsyncGenerator[Path]:
    """Yield a temporary directory, which is created and removed on a worker thread."""
    stack = ExitStack()
    try:
        yield await asyncio.to_thread(
            stack.enter_context, _create_locked_directory(TEMPORARY_PREFIX)
        )
    finally:
        await asyncio.to_thread(stack.close)


def remove_abandoned_temporary_directories() -> None:
    """Remove each directory of `create_temporary_directory` whose process was killed."""
    for owner_path in Path(tempfile.gettempdir()).glob(f"{TEMPORARY_PREFIX}*/{OWNER_FILE}"):
        if _is_abandoned(owner_path.parent):
            shutil.rmtree(owner_path.parent, ignore_errors=True)


@contextmanager
def _create_locked_directory(prefix: str, parent: Path | None = None) -> Generator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as directory,
        Path(directory, f"{OWNER_FILE}.new").open("wb") as owner_file,
    ):
        fcntl.flock(owner_file, fcntl.LOCK_EX)
        Path(owner_file.name).rename(Path(directory, OWNER_FILE))  # Visible only once locked.
        yield Path(directory)


def _is_abandoned(directory: Path) -> bool:
    """Return whether no running process holds the lock of `directory`."""
    try:
        with (directory / OWNER_FILE).open("r+b") as owner_file:
            fcntl.flock(owner_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _remove_interrupted_output(directory: Path) -> None:
    """Empty `directory` if it contains only the partial output of a killed process."""
    staging_directories = list(filter(_is_abandoned, directory.glob(f"{STAGING_PREFIX}*")))
    output_paths: set[Path] = set()
    for staging_directory in staging_directories:
        with suppress(FileNotFoundError):
            names = (staging_directory / OWNER_FILE).read_text("utf-8").splitlines()
            output_paths.update(directory / name for name in names)
    moved_paths = set(directory.iterdir()).difference(staging_directories)
    if moved_paths and not moved_paths < output_paths:  # Other files, or a complete output.
        return
    for path in (*moved_paths, *staging_directories):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
