"""The exceptions whose messages users read. The CLI and the API translate them at the boundary."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `meltwatch --help` imports this module, and must not load pydantic.
    from pydantic import ValidationError

MAX_REPORTED_FIELDS = 5


class MeltwatchError(Exception):
    """Base class. The message names the file, row or setting, and the remedy."""


class InputError(MeltwatchError):
    """Invalid input: exit status 2, or HTTP 422."""


class UnsupportedFormatError(InputError):
    """A file may be intact, but is in a format that cannot be read."""


class NotFoundError(MeltwatchError):
    """The requested object does not exist: HTTP 404."""


class ConflictError(MeltwatchError):
    """The request is valid, but the current state does not allow it: HTTP 409."""


class StorageUnavailableError(MeltwatchError):
    """A change cannot be stored: HTTP 507."""


def format_validation_error(error: ValidationError) -> str:
    """Return one line that names each invalid field and the constraint that it violates."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, detail["loc"])), detail["msg"])))
        for detail in error.errors()[:MAX_REPORTED_FIELDS]
    )
