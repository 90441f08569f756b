"""Checks of the frame source: a GenICam camera, or a recording."""

import asyncio
from time import monotonic
from typing import NamedTuple

from pydantic import TypeAdapter

from meltwatch.camera.frame import SourceInfo
from meltwatch.camera.genicam.config import CAMERA_OPEN_TIMEOUT_S, CameraConfig
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.core.errors import InputError
from meltwatch.models.penetration.card import ModelCard
from meltwatch.service.doctor.finding import Finding
from meltwatch.service.doctor.probe_messages import DiscoveryResult, ProbeJob, StreamStatistics
from meltwatch.service.ipc.child_process import ChildExitError, ChildProcess

PROBE_MODULE = "meltwatch.service.doctor.camera_probe"
STREAM_TIMEOUT_S = 30
MIN_FPS_FRACTION = 0.8
"""A measured frame rate below this fraction of the configured one gets a note."""
DRIVER_FAILURE_REMEDY = (
    "The camera's driver crashed or hung, or a library that is named above is missing. "
    "Reinstall it."
)


class SourceCheckResult(NamedTuple):
    findings: list[Finding]
    source_info: SourceInfo | None = None
    """None unless the source was opened."""


def check_camera(config: CameraConfig, open_camera: bool) -> SourceCheckResult:
    """List the cameras and, if `open_camera`, configure one and acquire frames from it."""
    return asyncio.run(_probe_camera(ProbeJob(config, open_camera)))


async def _probe_camera(job: ProbeJob) -> SourceCheckResult:
    findings, source_info = [], None
    probe = await ChildProcess.spawn_module("camera probe", PROBE_MODULE, job)
    deadline_s = monotonic() + CAMERA_OPEN_TIMEOUT_S
    try:
        discovery = await probe.receive_message(TypeAdapter(DiscoveryResult), CAMERA_OPEN_TIMEOUT_S)
        findings += [Finding("ok", "Producer", str(path)) for path in discovery.producer_paths]
        findings += [Finding("ok", "Camera", text) for text in discovery.camera_descriptions]
        findings += [Finding("note", "Producer", text) for text in discovery.errors]
        if job.open_camera:
            source_info = await probe.receive_message(
                TypeAdapter(SourceInfo), deadline_s - monotonic()
            )
            statistics = await probe.receive_message(
                TypeAdapter(StreamStatistics), STREAM_TIMEOUT_S
            )
            findings.append(assess_stream(statistics, is_triggered=bool(job.camera.trigger)))
        elif not discovery.camera_descriptions:
            findings.append(Finding("note", "Camera", "None was found. Check power and cable."))
    except ChildExitError as error:
        text = str(error) if error.exception_name else f"{error} {DRIVER_FAILURE_REMEDY}"
        findings.append(Finding("problem" if job.open_camera else "note", "Camera", text))
    finally:
        await probe.stop_process()
    return SourceCheckResult(findings, source_info)


def assess_stream(statistics: StreamStatistics, is_triggered: bool) -> Finding:
    """Check a short acquisition for missing frames, lost frames and a low frame rate."""
    received_count, lost_count = statistics.received_count, statistics.lost_count
    summary = _describe_source(statistics.info)
    if not received_count and is_triggered:
        return Finding("note", "Frames", f"{summary} No trigger arrived. Run this during a weld.")
    if not received_count:
        remedy = "For GigE, check the firewall, and set GevSCPSPacketSize to the switch's MTU."
        return Finding("problem", "Frames", f"{summary} No complete frame arrived. {remedy}")
    if lost_count:
        remedy = "Give the camera a dedicated port, or reduce its frame rate or region."
        text = f"{summary} {lost_count} of {received_count + lost_count} frames were lost. {remedy}"
        return Finding("problem", "Frames", text)
    if statistics.measured_fps < MIN_FPS_FRACTION * statistics.info.fps and not is_triggered:
        remedy = "Shorten exposure_us, or reduce the region."
        text = f"{summary} Only {statistics.measured_fps:.0f} frames/s arrived. {remedy}"
        return Finding("note", "Frames", text)
    return Finding("ok", "Frames", f"{summary} {received_count} frames arrived, and none was lost.")


def check_recording(path: str, fps: float | None, card: ModelCard | None) -> SourceCheckResult:
    """Open a recording as a station would. `card` gives the fallback frame rate and bit depth."""
    fallback_fps, expected_bit_depth = (card.fps, card.bit_depth) if card else (None, None)
    try:
        with open_recording(path, fps, fallback_fps, expected_bit_depth) as recording:
            findings = [Finding("ok", "Recording", _describe_source(recording.info))]
            findings += [Finding("note", "Recording", note) for note in recording.notes]
            findings += [
                Finding("problem", "Recording", f"{message}. Copy it again.")
                for message in recording.damage_messages
            ]
            return SourceCheckResult(findings, recording.info)
    except InputError as error:
        return SourceCheckResult([Finding("problem", "Recording", str(error))])


def _describe_source(info: SourceInfo) -> str:
    settings = "".join(f", {name} {value}" for name, value in info.settings.items())
    frame_format = f"{info.width}x{info.height}, {info.bit_depth} bits"
    return f"{info.name}: {frame_format} at {info.fps:g} frames/s{settings}."
