"""Teaching the demo model new class names, on simulated welds."""

from dataclasses import replace

import pytest

from meltwatch.calibration.teach import teach_model
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.datasets.welds.labels import LabelInterval
from meltwatch.datasets.welds.simulated import write_simulated_dataset
from meltwatch.evaluation.dataset_evaluation import evaluate_model
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.card import TextureWindowParameters
from meltwatch.models.penetration.classifier import FrameClassifier
from tests.support.simulated_accuracy import classify_raw_images

RENAMED_LABELS = {"penetrated": "through", "not_penetrated": "blind", "idle": "idle"}


@pytest.fixture(scope="module")
def demo_model():
    return load_model("demo")


@pytest.fixture(scope="module")
def renamed_dataset(tmp_path_factory):
    """Seven welds with RENAMED_LABELS, in a dataset that is not marked as simulated."""
    directory = tmp_path_factory.mktemp("welds")
    welds = (generate_weld(800, index, 50) for index in range(7))
    write_simulated_dataset(
        directory,
        (replace(weld, labels=[RENAMED_LABELS[label] for label in weld.labels]) for weld in welds),
    )
    return replace(open_dataset(directory), simulated=False)


@pytest.fixture(scope="module")
def taught_model(renamed_dataset, demo_model, tmp_path_factory):
    dataset = replace(renamed_dataset, welds=renamed_dataset.welds[:5])
    return teach_model(dataset, demo_model, tmp_path_factory.mktemp("taught"), ["Through"])


@pytest.fixture(scope="module")
def taught_evaluation(renamed_dataset, taught_model):
    """On the last weld that `taught_model` was taught on, and on two held-out welds."""
    return evaluate_model(replace(renamed_dataset, welds=renamed_dataset.welds[4:]), taught_model)


@pytest.fixture(scope="module")
def mislabelled_classifier(renamed_dataset, demo_model, tmp_path_factory):
    """Taught on a dataset in which one bad weld is labelled good."""
    welds = list(renamed_dataset.welds)
    intervals = [
        replace(interval, label=interval.label.replace("blind", "through"))
        for interval in welds[1].intervals
    ]
    welds[1] = replace(welds[1], intervals=intervals)
    dataset, directory = replace(renamed_dataset, welds=welds), tmp_path_factory.mktemp("model")
    return FrameClassifier(teach_model(dataset, demo_model, directory, ["through"]))


def test_version_1_model_gives_a_version_2_card(renamed_dataset, demo_model, tmp_path):
    guard = TextureWindowParameters(centre=[0], whitening=[[1]], limits=[1])
    network = demo_model.get_network("small").model_copy(update={"detector": None, "guard": guard})
    card = demo_model.card.model_copy(update={"version": 1, "networks": {"small": network}})
    dataset = replace(renamed_dataset, welds=renamed_dataset.welds[:2])
    taught = teach_model(dataset, replace(demo_model, card=card), tmp_path, ["through"])
    assert taught.card.version == 2
    assert taught.get_network("small").detector


def test_classes_come_from_the_dataset(taught_model):
    assert taught_model.card.classes == ["blind", "through"]


def test_ok_classes_are_normalized(taught_model):
    assert taught_model.card.ok_classes == ["through"]


def test_simulated_flag_is_inherited_from_the_base_model(taught_model):
    assert taught_model.card.simulated


def test_provenance_names_the_base_model(taught_model, demo_model):
    assert taught_model.card.provenance.taught_from == demo_model.identity


def test_provenance_identifies_the_taught_welds(taught_evaluation):
    assert [weld.trained_on for weld in taught_evaluation.welds] == [True, False, False]


def test_taught_model_classifies_the_new_classes(taught_evaluation):
    assert taught_evaluation.accuracy > 0.95
    assert taught_evaluation.false_ok_rate < 0.03


@pytest.mark.parametrize("fault", ["shallow", "lost-focus", "lasting-fume"])
def test_one_mislabelled_weld_does_not_make_a_fault_good(mislabelled_classifier, fault):
    frames = generate_weld(801, 0, 50, fault=fault).iter_frames()
    predictions = classify_raw_images(mislabelled_classifier, (frame.pixels for frame in frames))
    assert "through" not in {prediction.state for prediction in predictions}


@pytest.mark.parametrize(
    ("ok_classes", "message"),
    [([], "no frame labelled penetrated"), (["through", "blind"], "no frame of a bad class")],
)
def test_dataset_must_have_a_good_and_a_bad_class(
    renamed_dataset, demo_model, tmp_path, ok_classes, message
):
    with pytest.raises(InputError, match=message):
        teach_model(renamed_dataset, demo_model, tmp_path / "model", ok_classes)
    assert not list(tmp_path.iterdir())


def test_penetrated_is_not_good_by_default_if_the_base_model_rejects_it(
    renamed_dataset, demo_model, tmp_path
):
    card = demo_model.card.model_copy(update={"ok_classes": ["not_penetrated"]})
    intervals = [LabelInterval(5, 20, "penetrated"), LabelInterval(21, 40, "shallow")]
    weld = replace(renamed_dataset.welds[0], intervals=intervals)
    dataset = replace(renamed_dataset, welds=[weld])
    with pytest.raises(InputError, match="no frame labelled not_penetrated"):
        teach_model(dataset, replace(demo_model, card=card), tmp_path / "model")


def test_base_model_is_not_overwritten(renamed_dataset, demo_model, tmp_path):
    base_model = load_model(demo_model.directory.copy(tmp_path / "model"))
    with pytest.raises(InputError, match="is the base model"):
        teach_model(renamed_dataset, base_model, base_model.directory, ["through"])
