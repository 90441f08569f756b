"""The child process that opens the camera for the doctor, because a driver may hang or crash."""

from meltwatch.camera.genicam.camera import GenICamCamera
from meltwatch.camera.genicam.discovery import (
    Discovery,
    Harvester,
    discover_devices,
    find_producers,
)
from meltwatch.service.doctor.probe_messages import DiscoveryResult, ProbeJob, StreamStatistics
from meltwatch.service.ipc.parent_connection import ParentConnection, run_child_process

ACQUISITION_DURATION_S = 1.0


def run_probe(connection: ParentConnection, job: ProbeJob) -> None:
    """Send a DiscoveryResult and then, if `job.open_camera`, a SourceInfo and StreamStatistics."""
    producer_paths = find_producers(job.camera.cti)

    def send_discovery(discovery: Discovery) -> None:
        descriptions = [str(device) for device in discovery.devices]
        connection.send_message(DiscoveryResult(producer_paths, descriptions, discovery.errors))

    if job.open_camera:
        with GenICamCamera(job.camera, send_discovery) as camera:
            connection.send_message(camera.info)
            connection.send_message(_measure_stream(camera))
    else:
        with Harvester() as harvester:
            send_discovery(discover_devices(harvester, producer_paths))


def _measure_stream(camera: GenICamCamera) -> StreamStatistics:
    """Acquire for ACQUISITION_DURATION_S on the camera's clock, or until a frame times out."""
    timeout_s = max(ACQUISITION_DURATION_S, 3 / camera.info.fps)
    received_count, last_number, last_time_s = 0, -1, 0.0
    while last_time_s < ACQUISITION_DURATION_S and (frame := camera.grab_frame(timeout_s)):
        received_count, last_number, last_time_s = received_count + 1, frame.number, frame.time_s
    return StreamStatistics(
        info=camera.info,
        received_count=received_count,
        lost_count=last_number + 1 - received_count,
        measured_fps=last_number / last_time_s if last_time_s else 0.0,
    )


if __name__ == "__main__":
    run_child_process(ProbeJob, run_probe)
