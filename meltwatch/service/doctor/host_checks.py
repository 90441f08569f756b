"""Checks of the installed packages, the data directory and the port."""

import os
import platform
import shutil
import socket
from collections.abc import Collection, Iterator
from contextlib import closing
from importlib.metadata import distributions, version
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.service.config.settings import BYTES_PER_GB, RecordingSettings, ServerSettings
from meltwatch.service.doctor.finding import Finding
from meltwatch.service.storage.data_directory import DATABASE_FILE, LOCK_FILE, DirectoryLock
from meltwatch.service.storage.integrity import check_data_directory, check_integrity

CONFLICTING_PACKAGE_PREFIXES = {"opencv-": "opencv-python-headless", "onnxruntime": "one of them"}
"""Packages with the same prefix overwrite each other's files. The value is the one to install."""
NON_CONFLICTING_PACKAGES = ("onnxruntime-extensions", "onnxruntime-genai", "onnxruntime-tools")
EXTRA_PACKAGE_PREFIXES = {"train": "timm", "plc": "asyncua", "cuda": "nvidia-cudnn"}
"""For each extra, the prefix of a package that only this extra installs."""


def list_installed_packages() -> set[str]:
    """Return the names of all distributions, in lower case and with hyphens."""
    return {(package.name or "").lower().replace("_", "-") for package in distributions()}


def check_installation(packages: Collection[str]) -> Iterator[Finding]:
    """Report the versions and the extras, and a problem for each set of conflicting `packages`."""
    extras = [
        extra
        for extra, prefix in EXTRA_PACKAGE_PREFIXES.items()
        if any(name.startswith(prefix) for name in packages)
    ]
    yield Finding(
        "ok",
        "Machine",
        f"Meltwatch {version('meltwatch')} on Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores. "
        f"Extras: {', '.join(extras) or 'none'}.",
    )
    for prefix, recommended in CONFLICTING_PACKAGE_PREFIXES.items():
        conflicting = sorted(
            name
            for name in packages
            if name.startswith(prefix) and not name.startswith(NON_CONFLICTING_PACKAGES)
        )
        if len(conflicting) > 1:
            yield Finding(
                "problem",
                "Packages",
                f"{' and '.join(conflicting)} overwrite each other. "
                f"Uninstall all, then install {recommended}.",
            )


def is_directory_locked(data_directory: Path) -> bool:
    """Return whether a running station holds the lock. A missing lock file is not created."""
    if not os.access(data_directory / LOCK_FILE, os.R_OK | os.W_OK):
        return False
    try:
        with closing(DirectoryLock(data_directory)):
            return False
    except InputError:
        return True


def check_disk(data_directory: Path, recording: RecordingSettings) -> Finding:
    """Check permissions and free space at `data_directory`, or at its nearest existing parent."""
    data_directory = data_directory.absolute()
    existing_path = next(filter(os.path.lexists, (data_directory, *data_directory.parents)))
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK | os.X_OK):
        return Finding(
            "problem",
            "Disk",
            f"{existing_path} is not a writable directory. "
            "Give this user write access to it, or set data_dir to another directory.",
        )
    usage = shutil.disk_usage(existing_path)
    summary = (
        f"{data_directory} has {usage.free / BYTES_PER_GB:.1f} of "
        f"{usage.total / BYTES_PER_GB:.0f} GB free"
    )
    min_free_bytes = recording.get_min_free_bytes(usage.total)
    if usage.free < min_free_bytes:
        return Finding(
            "problem",
            "Disk",
            f"{summary}, under the {min_free_bytes / BYTES_PER_GB:.1f} GB that recording leaves "
            "free (min_free_gb). Free some space, or set data_dir to a larger disk.",
        )
    return Finding("ok", "Disk", f"{summary}.")


def check_records(data_directory: Path) -> Iterator[Finding]:
    """Run the full integrity check, if `data_directory` has or should have a database."""
    database_path = data_directory / DATABASE_FILE
    try:
        if check_data_directory(data_directory):
            check_integrity(database_path)
            yield Finding("ok", "Records", f"{database_path} passed the integrity check.")
    except (InputError, OSError) as error:
        yield Finding("problem", "Records", str(error))


def check_port(server: ServerSettings) -> Finding:
    """Bind the web server's address, and release it immediately."""
    address = f"{server.host}, port {server.port}"
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    try:
        socket.create_server((server.host, server.port), family=family).close()
    except OSError as error:
        remedy = "Set another port in [server], or stop the program that uses it."
        return Finding(
            "problem", "Port", f"Cannot listen on {address} ({error.strerror}). {remedy}"
        )
    return Finding("ok", "Port", f"{address} is free.")
