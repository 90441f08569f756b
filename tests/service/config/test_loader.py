import pytest

from meltwatch.core.errors import InputError
from meltwatch.service.config.loader import load_settings

STATION_TOML = """# Schweißzelle 3
model = 'models/nähte'
[camera]
fps = 200
exposure_us = 80.5
[programs."Träger"]
speed_mm_s = 20
max_run_mm = 1
"""


@pytest.fixture
def load_toml(tmp_path):
    def load_toml(content, **overrides):
        path = tmp_path / "station.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path, overrides)

    return load_toml


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_windows_encodings_and_line_endings_are_read(load_toml, encoding, newline):
    settings = load_toml(STATION_TOML.replace("\n", newline).encode(encoding))
    assert settings.model_dump() == load_toml(STATION_TOML).model_dump()
    assert list(settings.programs) == ["default", "Träger"]


def test_empty_file_gives_the_defaults(load_toml):
    assert load_toml("").model_dump() == load_settings(None, {}).model_dump()


def test_paths_are_relative_to_the_file(load_toml, tmp_path):
    settings = load_toml(
        f"source = 'simulated'\ndata_dir = 'data'\ndepth_models = ['wc', 'a']\n{STATION_TOML}"
    )
    assert (settings.model, settings.data_dir) == (f"{tmp_path}/models/nähte", tmp_path / "data")
    assert (settings.source, settings.depth_models) == ("simulated", ["wc", f"{tmp_path}/a"])


def test_source_keyword_is_case_insensitive(load_toml):
    assert load_toml("source = 'GenICam'").source == "genicam"


def test_precedence_is_command_line_then_environment_then_file(load_toml, monkeypatch):
    monkeypatch.setenv("MELTWATCH_CAMERA__FPS", "300")
    assert load_toml(STATION_TOML).camera.fps == 300
    camera = load_toml(STATION_TOML, camera={"fps": 400}).camera
    assert (camera.fps, camera.exposure_us) == (400, 80.5)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[camera]\nexposure = 5", "camera.exposure. Did you mean camera.exposure_us?"),
        ("[camra]\nfps = 5", "camra. Did you mean camera?"),
        ("[Camera]\nFPS = 5", "Did you mean camera"),
        ("port = 1", "server.port"),
        ("[programs.a]\nmax_run_s = 1", "programs.a.max_run_s"),
        ("[programs.a]\nmax_run_mm = 1", "needs speed_mm_s"),
        ("[camera]\nfps = -1", "camera.fps"),
        ("[camera]\nfps = nan", "camera.fps"),
        ("[camera]\n\nexposure_us = 80,5", "line 3"),
        ('model = "C:\\models\\new"', "backslashes"),
        ('model = "models\\new"', "backslashes"),
        ("model = “demo”", "straight quotes"),
        ("[camera]\nfps = 20\n[camera", "not valid TOML"),
        (bytes(range(256)), "not valid TOML"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("a" + ".a" * 5000 + " = 1", "200 dots", id="dotted"),
        pytest.param("#" * 2**21, "1 MiB", id="huge"),
    ],
)
def test_error_names_the_file_and_the_cause(load_toml, content, expected):
    with pytest.raises(InputError, match=r"station\.toml") as error:
        load_toml(content)
    assert expected in str(error.value)
