from dataclasses import replace

import pytest

from meltwatch.camera.frame import SourceInfo
from meltwatch.core.faults import FaultCode
from meltwatch.models.penetration.bundle import load_model
from meltwatch.service.station.compatibility import find_incompatibilities, find_inhibit_fault

SETTINGS = {"exposure_us": 100.0, "pixel_format": "Mono8"}
CAMERA = SourceInfo("genicam", "camera", 640, 512, 200, settings=SETTINGS)


@pytest.fixture(scope="module")
def model():
    demo = load_model("demo")
    return replace(
        demo, card=demo.card.model_copy(update={"simulated": False, "settings": SETTINGS})
    )


def test_a_setting_that_the_camera_rounded_is_the_same(model):
    assert (
        find_inhibit_fault(
            model, replace(CAMERA, settings=SETTINGS | {"exposure_us": 100.8}), 0.001
        )
        is None
    )


@pytest.mark.parametrize(
    ("changes", "fragments"),
    [
        ({"settings": SETTINGS | {"exposure_us": 150.0}}, ["exposure_us", "150", "100"]),
        ({"settings": SETTINGS | {"pixel_format": "Mono12"}}, ["pixel_format", "Mono12", "Mono8"]),
        ({"settings": {"pixel_format": "Mono8"}}, ["exposure_us", "not known"]),
        ({"width": 800}, ["800x512", "640x512"]),
        ({"fps": 1500}, ["1000 frames/s", "1500"]),
    ],
)
def test_mismatch_makes_the_station_not_ready_and_inhibits_ok(model, changes, fragments):
    source = replace(CAMERA, **changes)
    (fault,) = find_incompatibilities(model, source, 0.001)
    assert all(fragment in fault.message for fragment in fragments)
    assert find_inhibit_fault(model, source, 0.001) == fault


def test_a_simulated_model_passes_no_weld_from_a_camera():
    demo = load_model("demo")
    assert find_inhibit_fault(demo, CAMERA, 0.001).code is FaultCode.SIMULATED_MODEL
    assert find_inhibit_fault(demo, replace(CAMERA, kind="simulated"), 0.001) is None
