"""The released configuration keys and environment variables are still accepted.

`backup` loads and validates all settings, but opens no camera, certificate or port.
"""

import json
import tomllib
from pathlib import Path

import pytest

from tests.contract.fixture_files import run_command

CONFIG_PATH = Path(__file__).with_name("snapshot") / "station.toml"


def convert_to_variables(section, prefix="MELTWATCH_"):
    """Return the environment variables that are equivalent to a TOML table."""
    variables = {}
    for key, value in section.items():
        name = prefix + key.upper()
        if isinstance(value, dict):
            variables |= convert_to_variables(value, f"{name}__")
        else:
            variables[name] = value if isinstance(value, str) else json.dumps(value)
    return variables


@pytest.fixture
def backup_arguments(released_directory, tmp_path):
    return "backup", tmp_path / "backup", "--data-dir", released_directory / "data"


def test_every_config_key_is_accepted(backup_arguments, tmp_path):
    run_command(*backup_arguments, "--config", CONFIG_PATH)
    assert any((tmp_path / "backup").iterdir())


def test_every_environment_variable_is_accepted(backup_arguments, tmp_path):
    env = convert_to_variables(tomllib.loads(CONFIG_PATH.read_text(encoding="utf-8")))
    run_command(*backup_arguments, env=env)
    assert any((tmp_path / "backup").iterdir())


def test_unknown_config_key_is_refused(backup_arguments, tmp_path):
    """Without this behaviour, a removed key would pass as accepted."""
    config_path = tmp_path / "station.toml"
    config_path.write_text("no_such_key = 1\n")
    process = run_command(*backup_arguments, "--config", config_path, exit_codes=(2,))
    assert "no_such_key" in process.stderr


@pytest.mark.parametrize(
    "key", ["network", "provider", "automatic_welds", "realtime", "server__no_such_key"]
)
def test_environment_variable_is_validated(backup_arguments, key):
    """An unknown top-level variable is ignored, so only a refusal shows that one is read."""
    env = {f"MELTWATCH_{key.upper()}": "invalid"}
    process = run_command(*backup_arguments, env=env, exit_codes=(2,))
    assert key.rpartition("__")[2] in process.stderr.lower()
