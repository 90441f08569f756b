"""Renders the coaxial camera's view: plate, pool, keyhole, through-hole, fume and spatter."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.camera.frame import Pixels
from meltwatch.camera.simulated.imaging import ImagingParameters
from meltwatch.camera.simulated.process import ProcessTrajectory
from meltwatch.camera.simulated.scenario import SimulatedFault
from meltwatch.camera.simulated.textures import (
    NOISE_MARGIN,
    TILE_SIZE,
    AnimatedTexture,
    Image,
    blur_image,
    create_texture,
    create_white_noise,
    smooth_step,
)

MAX_RENDER_ROWS = 160
"""The optical resolution. Larger frames are upsampled from it."""
FIELD_HEIGHT_MM = 12.0
TEXTURE_VARIANTS = 4
NOISE_STRIDE = 7919
"""Coprime with NOISE_MARGIN, so that every offset is used before one repeats."""
HUMP_RATE_HZ = 40
SPATTER_RATE_HZ = 300
SPATTER_LIFETIME_S = 0.005
HOLE_OPENING_RANGE = 0.1
"""The through-hole grows from zero over this range of the depth ratio above 1."""


@dataclass(frozen=True)
class FrameSchedule:
    """Per-frame switches of a scene."""

    beam_on: NDArray[np.bool_]
    fault_active: NDArray[np.bool_]
    source_index: NDArray[np.int64]
    """The frame whose image each frame shows: itself, unless the image is still."""


@dataclass(frozen=True)
class _Layers:
    """The images that are constant in time, for one fault or for none."""

    plate_gain: Image
    surface: Image
    """With `chevron_*` and `glint_gain`: the terms that the bead and the pool add."""
    plate_visibility: Image
    chevron_sin: Image
    chevron_cos: Image
    glint_gain: Image
    emission: Image
    fume_extent: Image
    joint: Image


class Scene:
    """One weld's frames, renderable in any order. Lengths are fractions of the frame height."""

    def __init__(
        self,
        trajectory: ProcessTrajectory,
        imaging: ImagingParameters,
        schedule: FrameSchedule,
        fault: SimulatedFault | None,
        size: tuple[int, int],
        duration_s: float,
        rng: np.random.Generator,
    ) -> None:
        self.trajectory, self.imaging, self.schedule = trajectory, imaging, schedule
        self.fault, self.size = fault, size
        rows = min(MAX_RENDER_ROWS, size[1])
        self._shape = rows, round(rows * size[0] / size[1])
        y, x = np.indices(self._shape, np.float32) / rows
        x, y = x - size[0] / size[1] / 2 - imaging.centre[0], y - 0.5 - imaging.centre[1]
        self._cos, self._sin = math.cos(imaging.direction_rad), math.sin(imaging.direction_rad)
        self._along = x * self._cos + y * self._sin - 0.1
        self._across = y * self._cos - x * self._sin
        self._illumination = 1 - 0.45 * (x * x + y * y)
        settings = trajectory.settings
        self._keyhole_radius = 0.05 + 0.003 * settings.power_kw + rng.uniform(0, 0.008)
        self._keyhole_radius -= 0.001 * settings.defocus_mm
        self._severity = rng.uniform()
        self._create_textures(duration_s, rng)
        self._sample_spatter(duration_s, rng)
        self._layers = {key: self._create_layers(key) for key in {None, fault}}
        # The core and the through-hole are negligible outside this window.
        near_keyhole = np.maximum(abs(self._along), abs(self._across)) < 2.6 * self._keyhole_radius
        left, top, width, height = cv2.boundingRect(near_keyhole.view(np.uint8))
        self._keyhole_window = np.s_[top : top + height, left : left + width]
        self._noise = np.rint(create_white_noise(*size) * imaging.noise_sigma).astype(np.int8)
        self._noise_start = int(rng.integers(NOISE_MARGIN**2))

    def render_frame(self, frame_index: int) -> Pixels:
        """Return one frame as the camera delivers it."""
        image = self.render_noiseless(int(self.schedule.source_index[frame_index]))
        return self._add_sensor_noise(image, frame_index)

    def render_noiseless(self, frame_index: int) -> Pixels:
        """Return one frame without sensor noise."""
        time_s = float(self.trajectory.times_s[frame_index])
        fault = self.fault if self.schedule.fault_active[frame_index] else None
        beam_on = bool(self.schedule.beam_on[frame_index])
        image = self._render_background(self._layers[fault], time_s, beam_on)
        if beam_on:
            self._add_keyhole(image, frame_index, fault)
            self._add_fume(image, frame_index, fault)
            self._add_spatter(image, time_s)
        if fault == "dirty-glass":
            image += self._dirt * (0.25 * blur_image(image, 0.03) - image)
        defocus = 0.016 + 0.02 * self._severity if fault == "lost-focus" else 0
        image = blur_image(image, self.imaging.blur_sigma + defocus)
        exposed = cv2.convertScaleAbs(image, alpha=255 * self.imaging.brightness, beta=3)
        frame: Image = cv2.resize(exposed, self.size)
        return frame

    def _add_sensor_noise(self, image: Pixels, frame_index: int) -> Pixels:
        """Return `image` plus noise that repeats only after NOISE_MARGIN**2 frames."""
        position = (self._noise_start + NOISE_STRIDE * frame_index) % NOISE_MARGIN**2
        top, left = divmod(position, NOISE_MARGIN)
        noise = self._noise[top : top + self.size[1], left : left + self.size[0]]
        frame: Image = cv2.add(image, noise, dtype=cv2.CV_8U)
        return frame

    def _create_textures(self, duration_s: float, rng: np.random.Generator) -> None:
        scale = self._shape[0] / MAX_RENDER_ROWS
        self._grain, ripples, clouds = (
            create_texture(int(rng.integers(TEXTURE_VARIANTS)), scale * sigma_x, scale * sigma_y)
            for sigma_x, sigma_y in ((7, 0.8), (2.2, 2.2), (14, 14))
        )
        self._grain_offset = rng.uniform(0, TILE_SIZE, 2)
        self._ripples = AnimatedTexture(ripples, self._shape, duration_s, rng)
        self._clouds = AnimatedTexture(clouds, self._shape, duration_s, rng)
        self._dirt = smooth_step(self._clouds.get_image(0) - 0.4 + 0.7 * self._severity, 0.4)
        self._dirt *= 0.65 + 0.25 * smooth_step(self._ripples.get_image(0), 0.5)

    def _sample_spatter(self, duration_s: float, rng: np.random.Generator) -> None:
        count = rng.poisson(SPATTER_RATE_HZ * (duration_s + SPATTER_LIFETIME_S))
        self._spatter_start_s = np.sort(rng.uniform(-SPATTER_LIFETIME_S, duration_s, count))
        offsets_px = rng.normal(0, 0.22 * self._shape[0], (count, 2))
        # Columns: x, y, relative streak length, brightness, and thickness before truncation.
        self._spatter = np.c_[offsets_px, rng.uniform((0, 0.5, 1), (0.15, 1.3, 3), (count, 3))]

    def _create_layers(self, fault: SimulatedFault | None) -> _Layers:
        width = 2.3 * self._keyhole_radius * (0.8 if fault in ("shallow", "humping") else 1)
        length = width * (1.6 + 0.7 * self.trajectory.settings.speed_m_min)
        along = self._along / np.where(self._along > 0, width, length).astype(np.float32)
        radius_squared = along**2 + (self._across / width) ** 2
        pool = smooth_step(1 - np.sqrt(radius_squared), 0.04)
        bead = smooth_step(width * 0.95 - abs(self._across), 0.006)
        bead *= smooth_step(-self._along, 0.02)
        bead_level = self.imaging.plate_reflectance * bead * (1 - pool)
        chevron_phase = 110 * self._along + 500 * self._across**2
        joint_width = 0.012 + 0.018 * self._severity if fault == "gap" else 0.002
        joint = smooth_step(joint_width - abs(self._across), 0.002)
        return _Layers(
            plate_gain=self._illumination * (1 - (0.9 if fault == "gap" else 0.5) * joint),
            # The liquid reflects the lamp away from the camera, so it is dark except for glints.
            surface=1.1 * bead_level + 0.12 * pool * (1 + radius_squared),
            plate_visibility=(1 - bead) * (1 - pool),
            chevron_sin=0.2 * bead_level * np.sin(chevron_phase),
            chevron_cos=0.2 * bead_level * np.cos(chevron_phase),
            glint_gain=0.3 * pool,
            emission=0.3 * np.exp(-1.3 * np.minimum(radius_squared, 20)),
            fume_extent=np.exp(-0.1 * radius_squared),
            joint=joint,
        )

    def _render_background(self, layers: _Layers, time_s: float, beam_on: bool) -> Image:
        if self.imaging.look == "self-lit":
            if not beam_on:
                return np.zeros(self._shape, np.float32)
            return layers.emission * (1 + 0.13 * self._ripples.get_image(time_s))
        travel = time_s * self.trajectory.settings.speed_m_min * 1000 / 60 / FIELD_HEIGHT_MM
        image = self._render_plate(travel) * layers.plate_gain
        if beam_on:
            image *= layers.plate_visibility
            image += layers.surface
            phase = 110 * travel
            image += math.cos(phase) * layers.chevron_sin + math.sin(phase) * layers.chevron_cos
            image += layers.glint_gain * np.maximum(self._ripples.get_image(time_s) - 0.9, 0)
        return image

    def _render_plate(self, travel: float) -> Image:
        cos, sin = math.cos(self.imaging.grain_rad), math.sin(self.imaging.grain_rad)
        rotation = np.array([[cos, sin], [-sin, cos]])
        shift = rotation @ [self._cos, self._sin] * travel * self._shape[0] + self._grain_offset
        grain = cv2.warpAffine(
            self._grain,
            np.column_stack([rotation, shift % TILE_SIZE]),
            self._shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP,
        )
        return np.asarray(self.imaging.plate_reflectance + self.imaging.roughness * grain)

    def _add_keyhole(self, image: Image, frame_index: int, fault: SimulatedFault | None) -> None:
        """Add the keyhole's emission. A through-hole shows the dark space below the plate."""
        oscillation = self.trajectory.keyhole_oscillation[frame_index].tolist()
        along, across, radius_change, aspect_change, flicker, hole_change = oscillation
        radius = self._keyhole_radius * (1 + 0.07 * radius_change)
        x, y = (self._along - 0.005 * along) / radius, (self._across - 0.005 * across) / radius
        aspect = 1.1 + 0.09 * aspect_change
        if fault == "humping":
            aspect *= 1.25 + 0.35 * self._severity
        radius_squared = (x / aspect) ** 2 + y * y
        time_s = float(self.trajectory.times_s[frame_index])
        if fault == "blowout":
            raggedness = 0.25 + 0.25 * self._severity
            radius_squared *= np.exp(raggedness * self._ripples.get_image(time_s))
        if fault == "shallow":
            glow = _compute_flat_top(radius_squared / (2 + 1.5 * self._severity))
            image += glow * (0.25 + 0.2 * self._severity - image * 0.7)
            return
        window = self._keyhole_window
        patch, x, y = image[window], x[window], y[window]
        core = _compute_flat_top(math.sqrt(0.7) * radius_squared[window])
        patch += core * (0.85 + 0.07 * flicker - patch)
        image += 0.12 / (1 + radius_squared)
        excess = float(self.trajectory.depth_ratio[frame_index]) - 1
        opening = min(max(excess / HOLE_OPENING_RANGE, 0), 1)
        if opening > 0:
            hole = max(opening * min(0.6, 0.3 + 0.7 * excess) * (1 + 0.1 * hole_change), 1e-3)
            patch *= 1 - 0.75 * _compute_flat_top(((x + 0.15) ** 2 + y * y) / hole**2)
        if opening < 1:  # The uneven floor of a blind keyhole also darkens it slightly.
            floor = np.minimum((x - 0.3 * across) ** 2 + (y - 0.3 * along) ** 2, 4)
            patch *= 1 - 0.18 * (1 - opening) * abs(hole_change) * np.exp(-6 * floor)
        if fault == "humping":
            patch *= 1 - 0.65 * _compute_flat_top(((x + 0.4) ** 2 / 2 + y * y) / 0.4**2)
            self._add_humps(image, time_s)
        if fault == "blowout":
            patch *= 1 - 0.7 * _compute_flat_top(radius_squared[window] / 0.5**2)
        if fault == "gap":  # The beam passes through the open joint, which stays open.
            image *= 1 - 0.8 * self._layers[fault].joint

    def _add_humps(self, image: Image, time_s: float) -> None:
        """Add glowing humps that move away from the keyhole along the bead."""
        along, across = self._along / self._keyhole_radius, self._across / self._keyhole_radius
        crests = np.maximum(np.sin(2 * along + 2 * math.pi * HUMP_RATE_HZ * time_s), 0)
        extent = _compute_flat_top(across**2) * _compute_flat_top(((along + 4.5) / 2.8) ** 2)
        image += (0.2 + 0.2 * self._severity) * crests * extent

    def _add_fume(self, image: Image, frame_index: int, fault: SimulatedFault | None) -> None:
        level = float(self.trajectory.fume_density[frame_index])
        if fault == "lasting-fume":
            level = max(level, 0.65 + 0.3 * self._severity)
        clouds = self._clouds.get_image(float(self.trajectory.times_s[frame_index]))
        density = np.minimum(self._layers[fault].fume_extent * (level + 0.15 * level * clouds), 1)
        haze = 0.12 * (self.imaging.look == "lit") + 0.8 * blur_image(image, 0.06)
        image += density * (haze - image)

    def _add_spatter(self, image: Image, time_s: float) -> None:
        first, end = np.searchsorted(self._spatter_start_s, (time_s - SPATTER_LIFETIME_S, time_s))
        centre_y, centre_x = self._shape[0] / 2, self._shape[1] / 2
        for index in range(first, end):
            x, y, streak, brightness, thickness = self._spatter[index].tolist()
            age = (time_s - self._spatter_start_s[index]) / SPATTER_LIFETIME_S
            tail, head = (
                (int(centre_x + x * distance), int(centre_y + y * distance))
                for distance in (1 + streak * (age - 0.5), 1 + streak * (age + 0.5))
            )
            cv2.line(image, tail, head, (brightness,), int(thickness))


def _compute_flat_top(radius_squared: Image) -> Image:
    """Return a super-Gaussian. The clamp avoids denormal floats, which are slow."""
    return np.asarray(np.exp(-(np.minimum(radius_squared, 5) ** 2)))
