"""Loading and atomic replacement of model directories."""

import json
import shutil

import pytest

from meltwatch.core.errors import InputError
from meltwatch.models.directory import write_model_directory
from meltwatch.models.penetration.bundle import DEMO_DIRECTORY, load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.session import has_cuda_driver

requires_no_gpu = pytest.mark.skipif(has_cuda_driver(), reason="This machine has an NVIDIA driver")


@pytest.fixture
def model_directory(tmp_path):
    return DEMO_DIRECTORY.copy(tmp_path / "model")


@pytest.fixture(scope="module")
def demo_model():
    return load_model("demo")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:1000])


def set_card_value(directory, dotted_key, value):
    path = directory / "card.json"
    parent = card = json.loads(path.read_text())
    *parent_keys, last_key = dotted_key.split(".")
    for key in parent_keys:
        parent = parent[key]
    parent[last_key] = value
    path.write_text(json.dumps(card))


@pytest.mark.parametrize(
    ("corrupt_path", "file_name", "message"),
    [
        (shutil.rmtree, ".", "does not exist"),
        (lambda path: path.unlink(), "card.json", "has no card.json"),
        (lambda path: path.unlink(), "small.onnx", "small.onnx is missing"),
        (truncate_file, "small.onnx", "small.onnx is truncated"),
        (truncate_file, "card.json", "card.json is damaged"),
    ],
)
def test_missing_or_truncated_file_is_named(model_directory, corrupt_path, file_name, message):
    corrupt_path(model_directory / file_name)
    with pytest.raises(InputError, match=message):
        load_model(model_directory)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", 3, "version 3.*Upgrade"),
        ("format", "meltwatch-depth", "meltwatch-depth"),
        ("ok_classes", ["absent"], "ok_classes"),
        ("width", 100, "outside the frame"),
        ("networks", {}, "networks"),
        ("networks.small.detector.groups.keyhole.whitening", [[1]], "whitening of shape"),
        ("networks.small.prototypes.limits", [1], "same positive length"),
        ("networks.small.preprocessing.width", 64, "does not fit its network"),
    ],
)
def test_invalid_card_value_is_rejected(model_directory, key, value, message):
    set_card_value(model_directory, key, value)
    with pytest.raises(InputError, match=message):
        FrameClassifier(load_model(model_directory))


def test_invalid_version_1_whitening_is_rejected(model):
    set_card_value(model.directory, "networks.small.guard.whitening", [[1]])
    with pytest.raises(InputError, match="whitening must have shape"):
        load_model(model.directory)


def test_demo_model_is_under_5_megabytes():
    assert sum(path.stat().st_size for path in DEMO_DIRECTORY.iterdir()) < 5_000_000


def test_demo_model_is_marked_simulated(demo_model):
    assert demo_model.card.simulated


def test_demo_model_credits_its_pretrained_weights(demo_model):
    assert "timm/" in demo_model.card.provenance.credits[0]


def test_missing_network_is_named(demo_model):
    with pytest.raises(InputError, match="no full network"):
        FrameClassifier(demo_model, "full")


@requires_no_gpu
def test_default_provider_without_a_gpu_is_the_cpu(demo_model):
    assert FrameClassifier(demo_model).provider == "CPUExecutionProvider"


@requires_no_gpu
def test_cuda_provider_without_a_gpu_is_rejected(demo_model):
    with pytest.raises(InputError, match="no working NVIDIA GPU"):
        FrameClassifier(demo_model, provider="cuda")


def interrupt_write(directory):
    with write_model_directory(directory) as staging_directory:
        (staging_directory / "card.json").write_text("partial")
        raise KeyboardInterrupt


def test_interrupted_write_keeps_the_previous_model(model_directory, demo_model):
    with pytest.raises(KeyboardInterrupt):
        interrupt_write(model_directory)
    assert load_model(model_directory).identity == demo_model.identity


def test_interrupted_write_leaves_no_temporary_directory(model_directory):
    with pytest.raises(KeyboardInterrupt):
        interrupt_write(model_directory)
    assert list(model_directory.parent.iterdir()) == [model_directory]


def test_completed_write_replaces_the_previous_model(model_directory):
    with write_model_directory(model_directory) as staging_directory:
        (staging_directory / "card.json").write_text("new")
    assert [path.read_text() for path in model_directory.iterdir()] == ["new"]


@pytest.mark.parametrize(
    ("has_card", "message"), [(True, r"contains notes\.txt"), (False, "not a model directory")]
)
def test_directory_with_user_files_is_not_replaced(model_directory, has_card, message):
    (model_directory / "notes.txt").write_text("user data")
    if not has_card:
        (model_directory / "card.json").unlink()
    with pytest.raises(InputError, match=message), write_model_directory(model_directory):
        pass
    assert (model_directory / "notes.txt").read_text() == "user data"


def test_user_file_added_during_a_write_is_not_deleted(model_directory):
    with pytest.raises(InputError, match=r"notes\.txt"), write_model_directory(model_directory):
        (model_directory / "notes.txt").write_text("user data")
    assert (model_directory / "notes.txt").read_text() == "user data"
