"""A simulated line of battery busbars, each with 24 seams. Some have a faulty or missing seam."""

from collections.abc import Iterator
from itertools import chain, cycle

from meltwatch.camera.frame import Frame, Pixels, SourceInfo
from meltwatch.camera.simulated.noise import ReplayNoise
from meltwatch.camera.simulated.process import DEFAULT_FPS
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.states import IDLE, NOT_PENETRATED, PENETRATED

PART_TYPE = "busbar"
SEAM_PROGRAMS = ("long", "long", "short") * 8
SEAM_DURATIONS_S = {"long": 0.12, "short": 0.04}
GAP_S = 0.03
PAUSE_S = 3.0
"""The idle time before each part."""
PART_CYCLE: tuple[dict[int, str], ...] = ({}, {7: NOT_PENETRATED}, {}, {}, {12: IDLE}, {})
"""For each part, the label of each seam that is not penetrated, by its index from 1."""
RENDERED_FRAME_COUNT = 80
"""Of each of the two welds that the seams are cut from."""


class SimulatedBusbarLine:
    """Repeats PART_CYCLE at any frame rate, with images that are rendered once."""

    def __init__(self, fps: float, size: tuple[int, int]) -> None:
        self.info = SourceInfo("simulated", "simulated busbars", *size, fps=fps, simulated=True)
        self.weld_duration_s: float | None = None
        good_weld, bad_weld = (
            generate_weld(0, index, RENDERED_FRAME_COUNT, size=size) for index in range(2)
        )
        self.images = {
            label: [
                weld.scene.render_frame(number)
                for number, frame_label in enumerate(weld.labels)
                if frame_label == label
            ]
            for weld, label in (
                (good_weld, PENETRATED),
                (good_weld, IDLE),
                (bad_weld, NOT_PENETRATED),
            )
        }

    def iter_frames(self) -> Iterator[Frame]:
        noise = ReplayNoise(self.info.width, self.info.height)
        for number, image in enumerate(self.iter_images()):
            yield Frame(noise.add_noise(image, number), number, number / self.info.fps)

    def iter_images(self) -> Iterator[Pixels]:
        """Yield the element of `images` that each frame shows."""
        return chain.from_iterable(map(self._iter_part_images, cycle(PART_CYCLE)))

    def close(self) -> None:
        """Do nothing: the source holds no resource."""

    def _iter_part_images(self, labels_by_seam: dict[int, str]) -> Iterator[Pixels]:
        yield from self._iter_interval_images(IDLE, PAUSE_S)
        for index, program in enumerate(SEAM_PROGRAMS, 1):
            label = labels_by_seam.get(index, PENETRATED)
            yield from self._iter_interval_images(
                label, SEAM_DURATIONS_S[program], index / len(SEAM_PROGRAMS)
            )
            yield from self._iter_interval_images(IDLE, GAP_S)

    def _iter_interval_images(
        self, label: str, duration_s: float, position: float = 0.0
    ) -> Iterator[Pixels]:
        """Yield consecutive images of `label`, from the fraction `position` of its weld on."""
        images, fps = self.images[label], self.info.fps
        first_index = round(position * max(0, len(images) - duration_s * DEFAULT_FPS))
        for step in range(round(duration_s * fps)):
            yield images[(first_index + int(step * DEFAULT_FPS / fps)) % len(images)]
