"""An invalid token gives one line that names the setting and holds no part of a secret."""

import re
import sys
import traceback
from pathlib import Path

import pytest

from meltwatch.cli.app import main
from meltwatch.core.errors import InputError
from meltwatch.service.config.loader import load_settings
from tests.support.brightness_model import write_brightness_model
from tests.support.scripts import record_script

REPOSITORY_ROOT = Path(__file__).parents[3]
SECRET, OTHER_SECRET = "Zq7Xk9Jw3Vb5Ny8Hr2Gt", "Pf4Qz6Kx1Wj8Bv3Yn5Rh"
INVALID_SECRETS = {
    "view_only": ({"access.view_token": SECRET}, "give both"),
    "control_only": ({"access.control_token": SECRET}, "give both"),
    "equal": ({"access.view_token": SECRET, "access.control_token": SECRET}, "must differ"),
    "short": ({"access.view_token": SECRET[:9], "access.control_token": OTHER_SECRET}, "16 to 200"),
    "space": ({"access.view_token": f"{SECRET} {OTHER_SECRET}"}, "no space"),
    "misspelt_key": ({"access.viewtoken": SECRET}, "Did you mean access.view_token"),
    "plc_password": ({"plc.password": SECRET}, "no setting plc.password"),
    "whole_section": ({"access": SECRET}, "access"),
}
COMMANDS = [
    "serve",
    "demo",
    "doctor",
    "backup out",
    "restore backup",
    "export out",
    "analyze weld --model model --config station.toml",
]


def assert_no_secret(text):
    fragments = {secret[i : i + 4] for secret in (SECRET, OTHER_SECRET) for i in range(17)}
    assert not [fragment for fragment in fragments if fragment.lower() in text.lower()]


def set_variables(monkeypatch, values):
    for key, value in values.items():
        monkeypatch.setenv("MELTWATCH_" + key.replace(".", "__").upper(), value)


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "station.toml"
    path.touch()
    return path


@pytest.mark.parametrize("origin", ["environment", "toml"])
@pytest.mark.parametrize(("values", "expected"), INVALID_SECRETS.values(), ids=INVALID_SECRETS)
def test_error_and_its_causes_hold_no_secret(config_path, monkeypatch, origin, values, expected):
    if origin == "toml":
        config_path.write_text("".join(f"{key} = '{value}'\n" for key, value in values.items()))
    else:
        set_variables(monkeypatch, values)
    with pytest.raises(InputError, match=expected) as error:
        load_settings(config_path, {})
    assert_no_secret("".join(traceback.format_exception(error.value)))


@pytest.mark.parametrize("value", [SECRET, f'"{SECRET}', f'"{SECRET}\\q"', f'["{SECRET}"]'])
def test_malformed_toml_value_is_not_echoed(config_path, value):
    config_path.write_text(f"[access]\nview_token = {value}\n")
    with pytest.raises(InputError) as error:
        load_settings(config_path, {})
    assert_no_secret(str(error.value))


@pytest.mark.parametrize("command", COMMANDS)
def test_command_prints_one_line_and_exits_2(config_path, monkeypatch, capsys, command):
    monkeypatch.chdir(config_path.parent)
    record_script(config_path.parent / "weld", "G")
    write_brightness_model(config_path.parent / "model")
    monkeypatch.setattr("os.environ", {"MELTWATCH_ACCESS__VIEW_TOKEN": SECRET})
    monkeypatch.setattr(sys, "argv", ["meltwatch", *command.split()])
    with pytest.raises(SystemExit) as system_exit:
        main()
    output = "".join(capsys.readouterr())
    assert system_exit.value.code == 2
    assert len(output.splitlines()) == 1
    assert "MELTWATCH_ACCESS__VIEW_TOKEN" in output
    assert_no_secret(output)


def test_documented_placeholders_are_refused(monkeypatch):
    paths = [*REPOSITORY_ROOT.glob("docs/*.md"), *REPOSITORY_ROOT.glob("deploy/*.*")]
    paths += [REPOSITORY_ROOT / "README.md", REPOSITORY_ROOT / "docker-compose.yml"]
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    placeholders = re.findall(r'(?i)(?:view|control)_token(?: ?= ?"?|:-)([^\s"}]+)', text)
    assert len(placeholders) >= 4
    for placeholder in placeholders:
        values = {"access.view_token": placeholder, "access.control_token": SECRET}
        set_variables(monkeypatch, values)
        with pytest.raises(InputError, match=r"access\.view_token.*openssl rand"):
            load_settings(None, {})


def test_numeric_token_in_environment_stays_text(monkeypatch):
    set_variables(monkeypatch, {"access.view_token": "1" * 20, "access.control_token": SECRET})
    assert load_settings(None, {}).access.view_token.get_secret_value() == "1" * 20
