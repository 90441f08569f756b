"""The heat equation ∂T/∂t = ∇·(α∇T) + q: networks for T and α, and the equation's residual."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from meltwatch.training.functional import compute_rmse

PENALTY_WEIGHT = 0.05
"""Weight ω of the constant-field penalty."""
PENALTY_EPSILON = 1e-6


class CollocationBatch(NamedTuple):
    """The inputs of `TemperatureNetwork`, for n frames with p collocation points each."""

    points: Tensor
    """(n, p, 3): coordinates (ξ, y, z)."""
    source_scale: Tensor
    """(n, p): factor applied to the heat sources' lengths."""
    time: Tensor
    """(n, 1)."""
    conditioning: Tensor
    """(n, conditioning_dim): normalized source parameters."""


class TemperatureField(NamedTuple):
    """Temperature and its derivatives. `gradient` is (n, p, 3) and the other fields are (n, p)."""

    temperature: Tensor
    time_derivative: Tensor
    """∂T/∂t at fixed beam coordinates."""
    gradient: Tensor
    laplacian: Tensor


class TemperatureNetwork(nn.Module):
    """T(ξ, y, z, t | source scale, conditioning), with softplus layers of 64 and 32 units.

    The time input is log(1 + t), so that a long weld does not saturate the activations. The first
    layer is the sum of a per-point projection and a per-frame projection.
    """

    def __init__(self, conditioning_dim: int) -> None:
        super().__init__()
        self.point_projection = nn.Linear(4, 64, bias=False)
        self.frame_projection = nn.Linear(1 + conditioning_dim, 64)
        self.hidden_layer = nn.Linear(64, 32)
        self.output_layer = nn.Linear(32, 1)
        # The default initialization gives a nearly linear field, whose Laplacian is zero.
        nn.init.normal_(self.point_projection.weight, std=2)

    def forward(self, batch: CollocationBatch) -> Tensor:
        """Return the temperature (n, p)."""
        return self._apply_output_layer(self.hidden_layer(softplus(self._project_inputs(batch))))

    def compute_field(self, batch: CollocationBatch) -> TemperatureField:
        """Return the temperature and its exact derivatives, by forward-mode differentiation.

        Each layer applies ∇²f(u) = f'(u)·∇²u + f''(u)·|∇u|² to its pre-activation u. For softplus,
        f' is the sigmoid σ and f'' is σ·(1 − σ). Below, u1 and u2 are the two pre-activations.
        """
        u1 = self._project_inputs(batch)
        sigmoid1 = u1.sigmoid()
        u2 = self.hidden_layer(softplus(u1))
        # u1 is linear in (ξ, y, z, log(1 + t)), so its Jacobian consists of weights.
        u1_jacobian = torch.cat(
            [self.point_projection.weight[:, :3], self.frame_projection.weight[:, :1]], 1
        ).T
        weight = self.hidden_layer.weight
        u2_jacobian = linear(sigmoid1, (u1_jacobian[:, None] * weight).flatten(0, 1))
        u2_jacobian = u2_jacobian.unflatten(-1, (4, -1))
        u2_laplacian = linear(sigmoid1 * (1 - sigmoid1), weight * u1_jacobian[:3].square().sum(0))
        sigmoid2 = u2.sigmoid()
        output_sensitivity = sigmoid2 * self.output_layer.weight[0]
        derivatives = (u2_jacobian * output_sensitivity[..., None, :]).sum(-1)
        u2_squared_gradient = sum(row * row for row in u2_jacobian.unbind(-2)[:3])
        return TemperatureField(
            temperature=self._apply_output_layer(u2),
            time_derivative=derivatives[..., 3] / (1 + batch.time),
            gradient=derivatives[..., :3],
            laplacian=(
                output_sensitivity * (u2_laplacian + (1 - sigmoid2) * u2_squared_gradient)
            ).sum(-1),
        )

    def _project_inputs(self, batch: CollocationBatch) -> Tensor:
        point_inputs = torch.cat([batch.points, batch.source_scale.log()[..., None] / 4], -1)
        point_term: Tensor = self.point_projection(point_inputs)
        frame_inputs = torch.cat([batch.time.log1p(), batch.conditioning], 1)
        frame_term: Tensor = self.frame_projection(frame_inputs)
        return point_term + frame_term[:, None]

    def _apply_output_layer(self, pre_activation: Tensor) -> Tensor:
        temperature: Tensor = self.output_layer(softplus(pre_activation))
        return temperature[..., 0]


class DiffusivityNetwork(nn.Module):
    """α(T) relative to the material's diffusivity. It is initially 1, and bounded to (0.5, 2)."""

    def __init__(self) -> None:
        super().__init__()
        self.input_weight = nn.Parameter(torch.linspace(0.5, 2, 4))
        self.bias = nn.Parameter(torch.linspace(0, -2, 4))
        self.output_weight = nn.Parameter(torch.zeros(4))

    def forward(self, temperature: Tensor) -> tuple[Tensor, Tensor]:
        """Return α and dα/dT, both with the shape of `temperature`."""
        hidden = torch.tanh(temperature[..., None] * self.input_weight + self.bias)
        log2_alpha = torch.tanh(hidden @ self.output_weight)
        alpha = torch.exp2(log2_alpha)
        inner_derivative = (1 - hidden**2) @ (self.input_weight * self.output_weight)
        return alpha, alpha * math.log(2) * (1 - log2_alpha**2) * inner_derivative


class HeatBalance(NamedTuple):
    """The heat equation's terms other than the source. Each is (n, p)."""

    heating_rate: Tensor
    """∂T/∂t at a fixed point of the plate."""
    diffusion: Tensor
    """∇·(α∇T)."""

    def compute_residual(self, source_density: Tensor | float) -> Tensor:
        return self.heating_rate - self.diffusion - source_density

    def compute_loss(
        self, source_density: Tensor | float, mask: Tensor, constant_field_penalty: bool
    ) -> Tensor:
        """Return the scalar residual loss of SimPhysNet (Li, Cui et al., arXiv 2606.26059).

        Args:
            source_density: q, as (n, p) or a constant.
            mask: (n, p), nonzero at the points included in the residual's RMSE.
            constant_field_penalty: Add the reciprocal of each term's mean magnitude. This excludes
                a constant field, which trivially solves the source-free equation.
        """
        weight = mask * (mask.numel() / mask.sum().clamp(min=1))
        rmse = compute_rmse(self.compute_residual(source_density) * weight.sqrt())
        if not constant_field_penalty:
            return rmse
        magnitudes = torch.stack([(term.abs() * weight).mean() for term in self])
        return rmse + PENALTY_WEIGHT * (1 / (magnitudes + PENALTY_EPSILON)).sum() * mask.any()


def compute_heat_balance(
    field: TemperatureField,
    speed: Tensor,
    alpha: Tensor | float = 1.0,
    alpha_derivative: Tensor | float = 0.0,
) -> HeatBalance:
    """Evaluate the equation's terms for diffusivity `alpha` and its derivative dα/dT.

    The plate moves at −`speed` in beam coordinates, which adds the advection term −v·∂T/∂ξ.
    """
    return HeatBalance(
        heating_rate=field.time_derivative - speed * field.gradient[..., 0],
        diffusion=alpha * field.laplacian + alpha_derivative * field.gradient.square().sum(-1),
    )
