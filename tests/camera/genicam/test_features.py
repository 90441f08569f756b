"""`[camera.features]`, vendors' feature names, and the settings that reach a model card."""

from dataclasses import replace

import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.core.errors import InputError
from meltwatch.models.penetration.bundle import load_model
from meltwatch.service.config.loader import load_settings
from meltwatch.service.station.compatibility import find_incompatibilities
from tests.camera.genicam.viky import (
    format_boolean_node,
    format_enum_node,
    format_numeric_node,
    open_camera,
)

READ_ONLY = "<ImposedAccessMode>RO</ImposedAccessMode>"
FPS_FEATURE = "AcquisitionFrameRate"


def read_source_info(**settings):
    with open_camera(**settings) as camera:
        return camera.info


def require_feature(name):
    return f"<pIsAvailable>{name}Value</pIsAvailable>"


@pytest.fixture(scope="module")
def basler_xml(write_description):
    """A camera with the feature names of a Basler ace GigE."""
    return write_description(
        format_numeric_node("GainRaw", 300, "Integer"),
        format_enum_node("GainAuto", "Off", "Continuous"),
        *map(format_boolean_node, ("ReverseX", "ReverseY", "LUTEnable")),
        format_numeric_node("BinningHorizontal", tag="Integer"),
        format_enum_node("HDRMode", "Off", "On"),
        format_numeric_node("GevSCPD", tag="Integer"),
        format_numeric_node("Sharpness", attributes=require_feature("LUTEnable")),
    )


@pytest.fixture(scope="module")
def find_mismatches():
    """Return a function that lists why a card with `card_settings` is not ready on a camera."""
    demo = load_model("demo")

    def find_messages(card_settings, source):
        model = replace(demo, card=demo.card.model_copy(update={"settings": card_settings}))
        source = replace(source, width=640, height=512)
        return [fault.message for fault in find_incompatibilities(model, source, 0)]

    return find_messages


@pytest.fixture(scope="module")
def recorded_settings(basler_xml, tmp_path_factory):
    """The settings of the unchanged camera, as training reads them from a recording."""
    directory = tmp_path_factory.mktemp("recording") / "weld"
    with open_camera(xml=basler_xml) as camera, RecordingWriter(directory, camera.info) as writer:
        writer.write_frame(camera.grab_frame(10))
    with open_recording(directory) as recording:
        return dict(recording.info.settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GainRaw", 400),
        ("ReverseX", True),
        ("ReverseY", True),
        ("BinningHorizontal", 2),
        ("LUTEnable", True),
        ("HDRMode", "On"),
    ],
)
def test_changed_image_feature_is_not_ready(
    basler_xml, recorded_settings, find_mismatches, name, value
):
    source = read_source_info(xml=basler_xml, features={name: value})
    (message,) = find_mismatches(recorded_settings, source)
    assert f"camera's {name} is" in message


def test_changed_transport_feature_stays_ready(basler_xml, find_mismatches):
    trained, current = (
        read_source_info(xml=basler_xml, features={"GevSCPD": delay}) for delay in (10, 500)
    )
    assert find_mismatches(trained.settings, current) == []


def test_card_from_release_0_1_0_stays_ready(basler_xml, find_mismatches):
    source = read_source_info(xml=basler_xml, features={"GainRaw": 400, "ReverseX": True})
    assert find_mismatches({"pixel_format": "Mono8"}, source) == []


def test_disabled_legacy_gamma_keeps_its_recorded_value(write_description):
    xml = write_description(format_boolean_node("GammaEnabled"), format_numeric_node("Gamma", 1.25))
    settings = read_source_info(xml=xml).settings
    assert (settings["gamma"], settings["GammaEnabled"]) == (1.25, "false")


def test_configured_vendor_feature_is_recorded():
    assert read_source_info(features={"BouncingBallSize": 30}).settings["BouncingBallSize"] == 30


def test_automatic_raw_gain_is_recorded_as_auto(basler_xml):
    settings = read_source_info(xml=basler_xml, features={"GainAuto": "Continuous"}).settings
    assert settings["gain_db"] == "auto"
    assert "GainRaw" not in settings


def test_lookup_table_contents_are_recorded(write_description):
    table_node = (  # The table is the first 16 bytes of the producer's XML, or the next 16.
        '<Register Name="LUTValueAll"><Address>{}</Address><Length>16</Length>'
        "<AccessMode>RO</AccessMode><pPort>Device</pPort></Register>"
    )
    with open_camera() as camera:
        url = camera._harvester.image_acquirers[0].remote_device.port.url_info_list[0].url
    address = int(url.split(";")[1], 16)
    first, second = (
        read_source_info(
            xml=write_description(format_boolean_node("LUTEnable", True), table_node.format(start))
        ).settings["LUTValueAll"]
        for start in (address, address + 16)
    )
    assert first != second


def test_gain_db_error_names_the_raw_feature(basler_xml):
    with pytest.raises(InputError, match=r"Set GainRaw in \[camera.features\]"):
        open_camera(xml=basler_xml, gain_db=3)


def test_features_are_written_in_file_order(basler_xml, tmp_path):
    (tmp_path / "station.toml").write_text("[camera.features]\nLUTEnable = true\nSharpness = 2")
    features = load_settings(tmp_path / "station.toml", {}).camera.features
    assert read_source_info(xml=basler_xml, features=features).settings["Sharpness"] == 2


def test_command_is_executed(write_description):
    command_node = (
        '<Command Name="UserSetLoad"><pValue>ReverseXValue</pValue>'
        "<CommandValue>1</CommandValue></Command>"
    )
    xml = write_description(command_node, format_boolean_node("ReverseX"))
    assert read_source_info(xml=xml, features={"UserSetLoad": True}).settings["ReverseX"] == "true"


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"reversex": True}, "reversex: .* no such feature. Did you mean ReverseX"),
        ({"Sharpness": 2, "LUTEnable": True}, "Sharpness: the feature is unavailable"),
        ({"Root": 1}, "Root: .* no value to read back"),
        ({"ReverseX": "yes"}, "ReverseX: .* Give true or false"),
        ({"GainRaw": 1.5}, "GainRaw: .* Give an integer"),
        ({"GainRaw": 5000}, "GainRaw: the camera rejects 5000. Valid range: 0 to 1000"),
        ({"GainRaw": 10**30}, "GainRaw: the camera rejects"),
        ({"HDRMode": "Auto"}, "HDRMode: .* Valid values: Off, On"),
        ({"AspectRatio": 2}, "AspectRatio: .* read-only"),
        ({"FancyBallOperation": 1}, "FancyBallOperation is a command"),
        ({"Width": 200}, "Width: 200 was written, but the camera reports 128"),
    ],
)
def test_invalid_feature_is_named(basler_xml, features, message):
    with pytest.raises(InputError, match=rf"^\[camera.features\] {message}"):
        open_camera(xml=basler_xml, features=features)


def test_legacy_flir_names_are_supported(write_description):
    xml = write_description(
        format_boolean_node("AcquisitionFrameRateEnabled"),
        format_enum_node("AcquisitionFrameRateAuto", "Continuous", "Off"),
        format_numeric_node(FPS_FEATURE, attributes=require_feature("AcquisitionFrameRateEnabled")),
        format_boolean_node("GammaEnabled"),
        format_numeric_node("Gamma", attributes=require_feature("GammaEnabled")),
        removed=[FPS_FEATURE],
    )
    info = read_source_info(xml=xml, gamma=0.8)
    assert (info.fps, info.settings["gamma"]) == (200, 0.8)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([], "has no AcquisitionFrameRate"),
        ([format_numeric_node(FPS_FEATURE, 30, attributes=READ_ONLY)], "read-only"),
        (
            [
                format_numeric_node(FPS_FEATURE),
                format_boolean_node("AcquisitionFrameRateEnable", attributes=READ_ONLY),
            ],
            "AcquisitionFrameRateEnable remains False",
        ),
        (
            [format_numeric_node(FPS_FEATURE), format_numeric_node("ResultingFrameRate", 500)],
            "the camera reports 500",
        ),
    ],
)
def test_unwritable_frame_rate_is_rejected(write_description, nodes, message):
    with pytest.raises(InputError, match=rf"^\[camera\] fps.*{message}"):
        open_camera(xml=write_description(*nodes, removed=[FPS_FEATURE]))
