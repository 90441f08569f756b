"""Each component against an independent reference: quadrature, an exact solution, or autograd."""

import math

import pytest
import torch

from meltwatch.training.physics.heat_equation import (
    CollocationBatch,
    DiffusivityNetwork,
    HeatBalance,
    TemperatureField,
    TemperatureNetwork,
    compute_heat_balance,
)
from meltwatch.training.physics.heat_sources import (
    ConicalSource,
    GoldakSource,
    compute_scaled_density,
)
from meltwatch.training.physics.loss import map_to_domain, sample_latin_hypercube
from meltwatch.training.physics.settings import SOURCE_SCALES, ThermalProperties

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def compute_gradient(outputs, inputs):
    return torch.autograd.grad(outputs.sum(), inputs, create_graph=True)[0]


def compute_autograd_field(function, points, time):
    """Differentiate the temperature `function(points (n, p, 3), time (n, p))` with autograd."""
    points, time = points.clone().requires_grad_(), time.clone().requires_grad_()
    temperature = function(points, time)
    gradient = compute_gradient(temperature, points)
    laplacian = sum(compute_gradient(gradient[..., axis], points)[..., axis] for axis in range(3))
    return TemperatureField(temperature, compute_gradient(temperature, time), gradient, laplacian)


@pytest.mark.parametrize("scale", SOURCE_SCALES)
@pytest.mark.parametrize(
    ("source_type", "parameters"),
    [(ConicalSource, [7.0, 1.5, 0.9, 0.4]), (GoldakSource, [7.0, 0.5, 0.7, 0.3, 0.8])],
)
def test_source_density_integrates_to_power(source_type, parameters, scale):
    step = 0.05 * scale
    lateral, vertical = (torch.arange(-40, 40) + 0.5) * step, (torch.arange(40) + 0.5) * step
    points = torch.cartesian_prod(lateral, lateral, vertical)[None]
    source = source_type(*torch.tensor(parameters)[:, None, None])
    density = compute_scaled_density(source, points, torch.tensor([[scale]]))
    assert density.sum().item() * step**3 == pytest.approx(7.0, rel=0.002)


def test_conical_radius_decreases_with_depth():
    source = ConicalSource(*torch.tensor([1.0, 1.0, 0.9, 0.3]))
    top, bottom = source.compute_density(torch.tensor([[0.6, 0, 0.1], [0.6, 0, 0.9]]))
    assert top > 0
    assert bottom == 0


def test_goldak_source_uses_front_and_rear_lengths():
    source = GoldakSource(*torch.tensor([1.0, 1.0, 1.0, 0.5, 2.0]))
    front, rear, centre = source.compute_density(torch.tensor([[0.5, 0, 0], [-2, 0, 0], [0, 0, 0]]))
    assert [front / centre, rear / centre] == pytest.approx([math.exp(-3)] * 2)


def evaluate_heat_kernel(points, time):
    """The heat kernel, stationary in the plate, in the coordinates of a beam with speed 2."""
    x, y, z = points.unbind(-1)
    return time**-1.5 * torch.exp(-((x + 2 * time) ** 2 + y**2 + z**2) / (4 * time))


def evaluate_rosenthal_solution(points, time):
    """The steady-state field of a point source with speed 2."""
    radius = points.norm(dim=-1)
    return torch.exp(-(points[..., 0] + radius)) / radius + 0 * time


@pytest.mark.parametrize("solution", [evaluate_heat_kernel, evaluate_rosenthal_solution])
def test_residual_of_exact_solution_is_zero_only_at_its_speed(solution):
    points, time = torch.randn(1, 200, 3).double(), 0.2 + torch.rand(1, 200).double()
    field = compute_autograd_field(solution, points, time)
    assert compute_heat_balance(field, torch.tensor(2.0)).compute_residual(0).abs().max() < 1e-10
    assert compute_heat_balance(field, torch.tensor(-2.0)).compute_residual(0).abs().max() > 0.1


def test_residual_is_zero_with_source_and_variable_diffusivity():
    # With α = T, the field T = 1 + t + z² requires q = 1 − (2T + 4z²).
    points, time = torch.rand(1, 50, 3).double(), torch.rand(1, 50).double()
    field = compute_autograd_field(lambda xyz, t: 1 + t + xyz[..., 2] ** 2, points, time)
    source_density = 1 - 2 * field.temperature - 4 * points[..., 2] ** 2
    balance = compute_heat_balance(field, torch.tensor(3.0), field.temperature, 1.0)
    assert balance.compute_residual(source_density).abs().max() < 1e-10


def test_forward_mode_field_and_its_weight_gradients_match_autograd():
    network, shapes = TemperatureNetwork(conditioning_dim=2).double(), [(1, 3), (1,), (1,), (2,)]
    batch = CollocationBatch(*(0.2 + torch.rand(40, *shape).double() for shape in shapes))
    expected_field = compute_autograd_field(
        lambda points, time: network(batch._replace(points=points, time=time)),
        batch.points,
        batch.time,
    )
    weight = network.point_projection.weight
    for actual, expected in zip(network.compute_field(batch), expected_field, strict=True):
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            compute_gradient(actual, weight), compute_gradient(expected, weight)
        )


def test_initial_diffusivity_is_one():
    alpha, _ = DiffusivityNetwork()(torch.linspace(-1, 3, 20))
    assert (alpha == 1).all()


def test_diffusivity_derivative_matches_autograd():
    network, temperature = DiffusivityNetwork(), torch.linspace(-1, 3, 20, requires_grad=True)
    torch.nn.init.normal_(network.output_weight)
    alpha, derivative = network(temperature)
    torch.testing.assert_close(derivative, compute_gradient(alpha, temperature))


def test_latin_hypercube_has_one_point_per_stratum():
    strata = (sample_latin_hypercube(50, 1000, 3, CPU).double() * 1000).floor()
    assert (strata.sort(1).values == torch.arange(1000)[:, None]).all()


def test_latin_hypercube_axes_are_uncorrelated():
    (points,) = sample_latin_hypercube(1, 1000, 3, CPU)
    assert torch.corrcoef(points.T).triu(1).abs().max() < 0.12


def test_mapped_points_span_domain():
    unit_points = sample_latin_hypercube(1, 100, 3, CPU)
    points = map_to_domain(unit_points, -torch.ones(1, 3), torch.full((1, 3), 3.0))
    assert -1 < points.min() < -0.96
    assert 2.96 < points.max() < 3


def test_mapped_points_are_differentiable_in_domain_corners():
    corners = [torch.full((1, 3), value, requires_grad=True) for value in (-1.0, 3.0)]
    points = map_to_domain(sample_latin_hypercube(1, 100, 3, CPU), *corners)
    for corner in corners:
        assert compute_gradient(points, corner)[0].tolist() == pytest.approx([50] * 3, abs=0.2)


@pytest.mark.parametrize(("penalty", "expected"), [(False, 0), (True, 0.05 * 2 / 1e-6)])
def test_constant_field_has_loss_only_with_penalty(penalty, expected):
    balance = HeatBalance(torch.zeros(1, 9), torch.zeros(1, 9))
    loss = balance.compute_loss(0, torch.ones(1, 9), constant_field_penalty=penalty)
    assert loss.item() == pytest.approx(expected, rel=1e-6, abs=1e-5)


def test_loss_ignores_masked_points():
    balance = HeatBalance(torch.tensor([[3.0, 3.0, 99.0]]), torch.tensor([[1.0, 1.0, 0.0]]))
    loss = balance.compute_loss(0, torch.tensor([[True, True, False]]), constant_field_penalty=True)
    assert loss.item() == pytest.approx(2 + 0.05 * (1 / 3 + 1))


def test_reference_power_matches_si_calculation():
    steel, conductivity_w_m_k = ThermalProperties(), 1.17e-5 * 4.7e6
    # A stationary point source on a half-space gives ΔT = P / (2π·λ·r).
    expected_rise_k = 1000 / (2 * math.pi * conductivity_w_m_k * 0.002)
    temperature = (1000 / steel.reference_power_w) / (2 * math.pi * 2 / steel.reference_length_mm)
    assert temperature * (1500 - 26) == pytest.approx(expected_rise_k)


def test_reference_speed_matches_si_calculation():
    assert 25 / ThermalProperties().reference_speed_mm_s == pytest.approx(0.025 * 0.005 / 1.17e-5)
