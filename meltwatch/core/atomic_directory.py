"""Replacement of a directory's contents as a whole, so that a failed write changes nothing."""

import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_directory(
    output_directory: Path, check_replaceable: Callable[[Path], None]
) -> Generator[Path]:
    """Yield an empty staging directory, and rename it to `output_directory` on success.

    If the block raises, `output_directory` keeps its previous contents.

    Args:
        output_directory: The directory to create or replace. Symbolic links are resolved.
        check_replaceable: Raises if the given directory must not be replaced. It is called before
            the block, and again after it, because files may have been added in the meantime.
    """
    output_directory = output_directory.resolve()
    check_replaceable(output_directory)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    # A sibling directory is on the same file system, so each rename is atomic.
    with tempfile.TemporaryDirectory(
        prefix=f".{output_directory.name}-", dir=output_directory.parent
    ) as temporary_directory:
        staging_directory = Path(temporary_directory, "new")
        backup_directory = Path(temporary_directory, "old")
        try:
            staging_directory.mkdir()
            yield staging_directory
            check_replaceable(output_directory)
            if output_directory.exists():
                output_directory.rename(backup_directory)
            staging_directory.rename(output_directory)
        finally:
            if backup_directory.exists() and not output_directory.exists():
                backup_directory.rename(output_directory)
