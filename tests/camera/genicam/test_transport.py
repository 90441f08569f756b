"""Packet sizes, USB buffer limits, and errors during discovery and opening."""

import shutil
from ipaddress import IPv4Address

import pytest
from genicam import gentl

from meltwatch.camera.genicam import transport
from meltwatch.camera.genicam.discovery import (
    PRODUCER_PATH_VARIABLE,
    Harvester,
    get_bundled_producer,
)
from meltwatch.camera.genicam.errors import CameraUnavailableError
from meltwatch.core.errors import InputError
from tests.camera.genicam.viky import format_enum_node, open_camera

PACKET_SIZE_NODE = (
    '<Integer Name="GevSCPSPacketSize"><Value>8228</Value><Min>484</Min><Max>9000</Max>'
    "<Inc>16</Inc></Integer>"
)
LOOPBACK_ADDRESS_NODE = (
    f'<Integer Name="GevCurrentIPAddress"><Value>{int(IPv4Address("127.0.0.1"))}</Value></Integer>'
)


def get_acquirer(camera):
    return camera._harvester.image_acquirers[0]


def read_packet_size(**settings):
    with open_camera(**settings) as camera:
        return get_acquirer(camera).remote_device.node_map.GevSCPSPacketSize.value


def test_packet_size_is_reduced_to_the_standard_mtu(write_description):
    assert read_packet_size(xml=write_description(PACKET_SIZE_NODE)) == 1492


def test_packet_size_is_reduced_to_the_route_mtu(write_description, monkeypatch):
    monkeypatch.setattr(transport, "get_route_mtu", lambda _: 4000)
    assert read_packet_size(xml=write_description(PACKET_SIZE_NODE, LOOPBACK_ADDRESS_NODE)) == 3988


def test_packet_size_within_the_route_mtu_is_kept(write_description):
    assert read_packet_size(xml=write_description(PACKET_SIZE_NODE, LOOPBACK_ADDRESS_NODE)) == 8228


def test_configured_packet_size_is_kept(write_description):
    xml = write_description(PACKET_SIZE_NODE)
    assert read_packet_size(xml=xml, features={"GevSCPSPacketSize": 3988}) == 3988


@pytest.fixture
def count_buffers(write_description, tmp_path, monkeypatch):
    """Return a function that opens a camera whose PayloadSize is 9.8 MiB."""

    def open_and_count(link_type, usbfs_limit_mib):
        monkeypatch.setattr(transport, "USBFS_LIMIT_PATH", tmp_path / "usbfs_memory_mb")
        transport.USBFS_LIMIT_PATH.write_text(f"{usbfs_limit_mib}\n")
        xml = write_description(format_enum_node("DeviceTLType", link_type))
        with open_camera(xml=xml, width=800, height=800) as camera:
            return get_acquirer(camera).num_buffers

    return open_and_count


@pytest.mark.parametrize(
    ("link_type", "usbfs_limit_mib", "expected_count"),
    [("USB3Vision", 64, 4), ("USB3Vision", 0, 8), ("GigEVision", 16, 8)],
)
def test_usb_queue_fits_the_usbfs_limit(count_buffers, link_type, usbfs_limit_mib, expected_count):
    assert count_buffers(link_type, usbfs_limit_mib) == expected_count


def test_frames_over_the_usbfs_limit_are_rejected(count_buffers):
    with pytest.raises(InputError, match="usbfs_memory_mb"):
        count_buffers("USB3Vision", 16)


@pytest.fixture
def first_interface_fails(monkeypatch):
    update_devices = gentl.Interface.update_device_info_list
    errors = [gentl.IoException("link down")]

    def update_or_raise(interface, timeout_ms):
        if errors:
            raise errors.pop()
        return update_devices(interface, timeout_ms)

    monkeypatch.setattr(gentl.Interface, "update_device_info_list", update_or_raise)


@pytest.mark.usefixtures("first_interface_fails")
def test_discovery_continues_after_an_interface_error(tmp_path, monkeypatch):
    for name in ("first.cti", "second.cti"):
        shutil.copy(get_bundled_producer(), tmp_path / name)
    monkeypatch.setenv(PRODUCER_PATH_VARIABLE, str(tmp_path))
    with open_camera(cti=None) as camera:
        assert camera.grab_frame(10).number == 0


@pytest.mark.usefixtures("first_interface_fails")
def test_interface_error_is_reported():
    with pytest.raises(CameraUnavailableError, match=r"of viky\.cti failed .*link down"):
        open_camera()


def test_error_outside_gentl_is_reported_and_retryable(monkeypatch):
    monkeypatch.setattr(Harvester, "create", lambda *_, **__: b"\xff".decode())
    with pytest.raises(CameraUnavailableError, match=r"cannot be opened \(UnicodeDecodeError"):
        open_camera()
