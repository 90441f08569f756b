"""One simulated weld, with the ground truth of each frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meltwatch.camera.frame import Frame, SourceInfo
from meltwatch.camera.simulated.imaging import Look, sample_imaging_parameters
from meltwatch.camera.simulated.process import (
    DEFAULT_FPS,
    PENETRATION_CYCLE,
    Series,
    sample_trajectory,
)
from meltwatch.camera.simulated.scenario import FAULTS, Scenario, SimulatedFault
from meltwatch.camera.simulated.scene import FrameSchedule, Scene

__all__ = ["DEFAULT_SIZE", "FAULTS", "MAX_DURATION_S", "SimulatedWeld", "generate_weld"]

DEFAULT_SIZE = (640, 512)
MAX_DURATION_S = 5000
FAULT_DEPTH_FACTOR = 0.6
DEFAULT_SCENARIO = Scenario()


@dataclass(frozen=True)
class SimulatedWeld:
    """A frame source that begins and ends with the beam off."""

    info: SourceInfo
    labels: list[str]
    scene: Scene

    def iter_frames(self) -> Iterator[Frame]:
        for number in range(len(self.labels)):
            yield Frame(self.scene.render_frame(number), number, number / self.info.fps)

    def close(self) -> None:
        """Do nothing: the source holds no resource."""


def generate_weld(
    seed: int,
    index: int,
    frame_count: int = 200,
    look: Look = "lit",
    fault: SimulatedFault | None = None,
    size: tuple[int, int] = DEFAULT_SIZE,
    *,
    fps: float = DEFAULT_FPS,
    scenario: Scenario = DEFAULT_SCENARIO,
) -> SimulatedWeld:
    """Return weld `index` of the series `seed`. `size` is (width, height).

    The process depends on the duration `frame_count / fps`, and not on `fps` itself: another frame
    rate with the same duration samples the same weld.
    """
    duration_s = frame_count / fps
    if not 0 < duration_s <= MAX_DURATION_S:
        raise ValueError(
            f"frame_count / fps must be in (0, {MAX_DURATION_S}] s, got {duration_s:g}"
        )
    process_rng, imaging_rng, scene_rng = np.random.default_rng((seed, index)).spawn(3)
    times_s = np.arange(frame_count) / fps
    schedule = _create_schedule(times_s, duration_s, fault, scenario)
    penetration = scenario.penetration or PENETRATION_CYCLE[index % len(PENETRATION_CYCLE)]
    trajectory = sample_trajectory(process_rng, penetration, duration_s, times_s)
    depth_ratio = trajectory.depth_ratio * np.where(schedule.fault_active, FAULT_DEPTH_FACTOR, 1)
    trajectory = replace(trajectory, depth_ratio=depth_ratio)
    imaging = sample_imaging_parameters(imaging_rng, look)
    x, y = np.add(imaging.centre, np.divide(scenario.shift_px, size[1])).tolist()
    imaging = replace(imaging, brightness=imaging.brightness * scenario.gain, centre=(x, y))
    info = SourceInfo(
        "simulated",
        f"weld-{index:04}",
        *size,
        fps=fps,
        simulated=True,
        power_w=round(trajectory.settings.power_kw * 1000),
        speed_mm_s=round(trajectory.settings.speed_m_min * 1000 / 60, 2),
    )
    welding_labels = np.where(depth_ratio >= 1, "penetrated", "not_penetrated")
    labels = np.where(schedule.beam_on, welding_labels, "idle").tolist()
    scene = Scene(trajectory, imaging, schedule, fault, size, duration_s, scene_rng)
    return SimulatedWeld(info, labels, scene)


def _create_schedule(
    times_s: Series, duration_s: float, fault: SimulatedFault | None, scenario: Scenario
) -> FrameSchedule:
    idle_s = scenario.get_idle_s(duration_s)

    def select_frames(start_s: float, end_s: float) -> NDArray[np.bool_]:
        weld_times_s = times_s - idle_s + 1e-9  # A frame on a boundary follows it at any rate.
        return (weld_times_s >= start_s) & (weld_times_s < end_s)

    fault_active = np.full(len(times_s), fault is not None and scenario.fault_intervals_s is None)
    for interval in scenario.fault_intervals_s or ():
        fault_active |= select_frames(*interval)
    source_index = np.arange(len(times_s))
    if scenario.still_from_s is not None:
        still = select_frames(scenario.still_from_s, np.inf)
        source_index[still] = still.argmax()
    return FrameSchedule(select_frames(0, duration_s - 2 * idle_s), fault_active, source_index)
