"""The names that `import meltwatch` exposes, and their documentation."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import meltwatch
from meltwatch.cli.app import app
from tests.manual.manual_pages import PAGES, ROOT, extract_code_blocks


def test_import_loads_no_dependency():
    code = "import sys, meltwatch; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if name.startswith(("meltwatch.", "numpy", "pydantic"))] == []


def test_static_and_runtime_exports_agree():
    nodes = ast.walk(ast.parse(Path(meltwatch.__file__).read_text()))
    static_modules = {
        node.names[0].asname: node.module
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("meltwatch.")
    }
    assert {
        name: getattr(meltwatch, name).__module__ for name in meltwatch.__all__
    } == static_modules


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="analyse"):
        _ = meltwatch.analyse


def test_version_is_the_project_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert meltwatch.__version__ == project["version"]


def test_every_export_is_documented():
    page = PAGES["python.md"].read_text()
    assert [name for name in meltwatch.__all__ if f"`{name}" not in page] == []


def test_documented_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(app, ["simulate", "welds", "--welds", "1", "--frames", "20"])
    exec("".join(extract_code_blocks("python.md", "python")), {})
    assert "floats must be from 0 to 1" in capsys.readouterr().out
