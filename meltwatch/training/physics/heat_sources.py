"""Volumetric heat source models, and the network that predicts their parameters from features.

The predicted parameters are latent variables of the loss, not measurements.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from meltwatch.training.physics.settings import PhysicsSettings

type Bounds = tuple[float, float]

CONICAL_NORMALIZATION = 9 * math.e**3 / (math.pi * (math.e**3 - 1))
GOLDAK_NORMALIZATION = 6 * math.sqrt(3) / math.pi**1.5

EFFICIENCY_BOUNDS = (0.4, 0.9)
POWER_BOUNDS_W = (1000.0, 12000.0)
SPEED_BOUNDS_MM_S = (5.0, 100.0)
CONICAL_FRACTION_BOUNDS = (0.1, 0.9)
DOMAIN_BOUNDS_MM = [(-12.0, -4.0), (-6.0, -2.0), (0.0, 0.2), (2.0, 6.0), (2.0, 6.0), (3.0, 10.0)]
"""Minimum (ξ, y, z), then maximum (ξ, y, z), of the sampling domain.

The domain always contains the beam. Otherwise the optimizer would move it to where the residual is
trivially zero.
"""
CONICAL_BOUNDS_MM = [(2.0, 10.0), (0.5, 3.0), (0.3, 2.0)]
"""Bounds of the lengths of `ConicalSource`, in field order."""
GOLDAK_BOUNDS_MM = [(1.0, 4.0), (1.0, 6.0), (1.0, 4.0), (2.0, 10.0)]
"""Bounds of the lengths of `GoldakSource`, in field order."""
DEFAULT_TIME_S = 1.0
"""Used for frames whose time since the weld's start is NaN."""
CONDITIONING_DIM = 12


class ConicalSource(NamedTuple):
    """The keyhole's heat source: a Gaussian whose radius is linear in z. Each field is (n, 1)."""

    power: Tensor
    depth: Tensor
    top_radius: Tensor
    bottom_radius: Tensor

    def compute_density(self, points: Tensor) -> Tensor:
        """Return the power density (n, p) at `points` (n, p, 3).

        It is truncated at the cone's surface, so that it integrates to `power`.
        """
        xi, y, z = points.unbind(-1)
        top, bottom = self.top_radius, self.bottom_radius
        radius = torch.lerp(top, bottom, (z / self.depth).clamp(0, 1))
        squared_distance = (xi**2 + y**2) / radius**2
        volume_factor = self.depth * (top**2 + top * bottom + bottom**2)
        peak_density = CONICAL_NORMALIZATION * self.power / volume_factor
        is_inside = (squared_distance <= 1) & (z <= self.depth)
        return peak_density * _compute_decay(3 * squared_distance) * is_inside


class GoldakSource(NamedTuple):
    """The melt pool's heat source: a double ellipsoid (Goldak, 1984). Each field is (n, 1)."""

    power: Tensor
    half_width: Tensor
    depth: Tensor
    front_length: Tensor
    rear_length: Tensor

    def compute_density(self, points: Tensor) -> Tensor:
        """Return the power density (n, p) at `points` (n, p, 3)."""
        xi, y, z = points.unbind(-1)
        length = torch.where(xi >= 0, self.front_length, self.rear_length)
        squared_distance = (xi / length) ** 2 + (y / self.half_width) ** 2 + (z / self.depth) ** 2
        # With the power fraction f = 2c/(c₁ + c₂) for a half of length c, f/c is equal in both.
        volume_factor = self.half_width * self.depth * (self.front_length + self.rear_length) / 2
        peak_density: Tensor = GOLDAK_NORMALIZATION * self.power / volume_factor
        return peak_density * _compute_decay(3 * squared_distance)


def compute_scaled_density(
    source: ConicalSource | GoldakSource, points: Tensor, scale: Tensor
) -> Tensor:
    """Return the density of `source` with its lengths times `scale` (n, p), at equal power."""
    return source.compute_density(points / scale[..., None]) / scale**3


def _compute_decay(exponent: Tensor) -> Tensor:
    """Return exp(−exponent), clamped to avoid subnormal floats, which are slow on a CPU."""
    return torch.exp(-exponent.clamp(max=30))


class ProcessParameters(NamedTuple):
    """Dimensionless process parameters, one row per frame. Tensors are (n, 1) unless stated."""

    domain_min: Tensor
    """(n, 3): lower corner of the box in which collocation points are sampled."""
    domain_max: Tensor
    """(n, 3): its upper corner."""
    conical_source: ConicalSource
    goldak_source: GoldakSource
    conical_fraction: Tensor
    """Mixing weight of the conical source. The Goldak source has the complement."""
    speed: Tensor
    time: Tensor
    conditioning: Tensor
    """(n, CONDITIONING_DIM): the source parameters, normalized to about [-1, 1].

    This is the temperature network's only input that describes the image.
    """


class BoundedMlp(nn.Module):
    """The paper's two-layer MLP, with a sigmoid that keeps output i within `bounds[i]`."""

    lower_bounds: Tensor
    ranges: Tensor

    def __init__(self, input_dim: int, bounds: list[Bounds]) -> None:
        super().__init__()
        hidden_layers = nn.Linear(input_dim, 64), nn.Softplus(), nn.Linear(64, 32), nn.Softplus()
        self.mlp = nn.Sequential(*hidden_layers, nn.Linear(32, len(bounds)))
        self.register_buffer("lower_bounds", torch.tensor([lower for lower, _ in bounds]))
        self.register_buffer("ranges", torch.tensor([upper - lower for lower, upper in bounds]))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.lower_bounds + self.ranges * torch.sigmoid(self.mlp(inputs))

    def normalize_outputs(self, outputs: Tensor) -> Tensor:
        """Map each output's bounds to [-1, 1]."""
        return 2 * (outputs - self.lower_bounds) / self.ranges - 1


class ProcessHead(nn.Module):
    """Predicts the sampling domain and both heat sources from a frame's features and time."""

    def __init__(self, feature_dim: int, settings: PhysicsSettings) -> None:
        super().__init__()
        self.thermal_properties = settings.thermal_properties
        bottleneck = (
            nn.Linear(feature_dim, feature_dim // 16),
            nn.ReLU(),
            nn.Linear(feature_dim // 16, feature_dim),
        )
        self.squeeze_excitation = (
            nn.Sequential(*bottleneck, nn.Sigmoid()) if settings.squeeze_excitation else None
        )
        input_dim = feature_dim + 1
        self.domain_mlp = BoundedMlp(input_dim, DOMAIN_BOUNDS_MM)
        self.conical_mlp = BoundedMlp(
            input_dim, [POWER_BOUNDS_W, EFFICIENCY_BOUNDS, *CONICAL_BOUNDS_MM]
        )
        self.goldak_mlp = BoundedMlp(
            input_dim,
            [SPEED_BOUNDS_MM_S, EFFICIENCY_BOUNDS, CONICAL_FRACTION_BOUNDS, *GOLDAK_BOUNDS_MM],
        )

    def forward(
        self, features: Tensor, time_s: Tensor, power_w: Tensor, speed_mm_s: Tensor
    ) -> ProcessParameters:
        """Predict from `features` (n, feature_dim) and the recorded process values (n,).

        A recorded power or speed overrides the prediction. NaN means that it was not recorded.
        """
        properties = self.thermal_properties
        length_mm = properties.reference_length_mm
        time = time_s.nan_to_num(DEFAULT_TIME_S).clamp(min=0)[:, None] / properties.reference_time_s
        features = nn.functional.layer_norm(features, features.shape[1:])
        if self.squeeze_excitation is not None:
            features = features * self.squeeze_excitation(features)
        inputs = torch.cat([features, time.log1p()], 1)
        domain_min, domain_max = (self.domain_mlp(inputs) / length_mm).chunk(2, 1)
        conical = _override_first_column(self.conical_mlp(inputs), power_w)
        goldak = _override_first_column(self.goldak_mlp(inputs), speed_mm_s)
        power = conical[:, :1] / properties.reference_power_w
        return ProcessParameters(
            domain_min,
            domain_max,
            ConicalSource(power * conical[:, 1:2], *(conical[:, 2:] / length_mm).split(1, 1)),
            GoldakSource(power * goldak[:, 1:2], *(goldak[:, 3:] / length_mm).split(1, 1)),
            conical_fraction=goldak[:, 2:3],
            speed=goldak[:, :1] / properties.reference_speed_mm_s,
            time=time,
            conditioning=torch.cat(
                [
                    self.conical_mlp.normalize_outputs(conical),
                    self.goldak_mlp.normalize_outputs(goldak),
                ],
                1,
            ),
        )


def _override_first_column(predicted: Tensor, recorded: Tensor) -> Tensor:
    """Replace `predicted[:, 0]` by `recorded` (n,) wherever that is not NaN."""
    first_column = torch.where(recorded.isnan(), predicted[:, 0], recorded)
    return torch.cat([first_column[:, None], predicted[:, 1:]], 1)
