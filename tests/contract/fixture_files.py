"""Access to the files that commit cbbbb65 wrote, and to their expected contents."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


def run_command(*arguments, env=None, exit_codes=(0,)):
    """Run `python -m meltwatch` with `arguments`, and return the completed process."""
    process = subprocess.run(
        [sys.executable, "-m", "meltwatch", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"TYPER_USE_RICH": "0", "PYTHONUTF8": "1"} | (env or {}),
    )
    assert process.returncode in exit_codes, f"{arguments}: {process.stderr}"
    return process


def load_expected(name):
    """Return the contents of `fixtures/expected-<name>.json`."""
    return json.loads((FIXTURE_DIRECTORY / f"expected-{name}.json").read_text(encoding="utf-8"))


def assert_contains(actual, expected, tolerance=1e-9, path="$"):
    """Assert that `actual` equals `expected`, except that its objects may have more keys.

    `tolerance` is the absolute tolerance for floats. `path` locates the value in a failure message.
    """
    if isinstance(expected, dict):
        assert isinstance(actual, dict), f"{path}: expected an object, got {actual!r}"
        for key, child in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], child, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: {len(actual)} elements, not {len(expected)}"
        for index, child in enumerate(expected):
            assert_contains(actual[index], child, tolerance, f"{path}[{index}]")
    else:
        comparand = pytest.approx(expected, abs=tolerance) if type(expected) is float else expected
        assert actual == comparand, f"{path}: expected {expected!r}, got {actual!r}"
