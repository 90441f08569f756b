import math
from dataclasses import fields, replace

import pytest
import torch

from meltwatch.training.penetration.networks import create_resnet18
from meltwatch.training.physics import isotherm
from meltwatch.training.physics.heat_sources import ProcessHead
from meltwatch.training.physics.loss import AdaptiveWeightedSum, PhysicsLoss
from meltwatch.training.physics.settings import PhysicsSettings

SETTINGS = PhysicsSettings(point_count=100, isotherm=True)
PROCESS_VALUES = torch.tensor([[0.0, 600.0, math.nan], [6000, 0, math.nan], [25, 0, math.nan]])
"""Time in s, power in W and speed in mm/s of three frames: welding, laser off, and unrecorded."""
BOOLEAN_FIELDS = [field.name for field in fields(SETTINGS) if field.type is bool]


def compute_loss_history(settings, autocast=False):
    torch.manual_seed(0)
    features, pool_mask = torch.randn(3, 64), torch.rand(3, 4, 5)
    physics_loss = PhysicsLoss(64, settings)
    optimizer, history = torch.optim.SGD(physics_loss.parameters(), 0.05), []
    for _ in range(4):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = physics_loss(features, *PROCESS_VALUES, pool_mask)
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return history


@pytest.fixture(scope="module")
def baseline_history():
    return compute_loss_history(SETTINGS)


def test_gradient_reaches_encoder():
    torch.manual_seed(0)
    encoder = create_resnet18(None)
    features = encoder(torch.randn(3, 1, 32, 48)).mean((2, 3))
    PhysicsLoss(512, PhysicsSettings())(features, *PROCESS_VALUES).backward()
    assert encoder.conv1.weight.grad.abs().max() > 0
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())


@pytest.mark.parametrize("name", BOOLEAN_FIELDS)
def test_boolean_setting_changes_loss(baseline_history, name):
    history = compute_loss_history(replace(SETTINGS, **{name: not getattr(SETTINGS, name)}))
    assert all(map(math.isfinite, history))
    assert history != baseline_history


def test_autocast_does_not_change_loss(baseline_history):
    assert compute_loss_history(SETTINGS, autocast=True) == baseline_history


@pytest.fixture(scope="module")
def process():
    torch.manual_seed(0)
    return ProcessHead(64, SETTINGS)(1000 * torch.randn(3, 64), *PROCESS_VALUES)


def test_speed_is_predicted_only_when_unrecorded(process):
    speed_mm_s = process.speed[:, 0] * SETTINGS.thermal_properties.reference_speed_mm_s
    assert speed_mm_s[:2].tolist() == pytest.approx([25, 0])
    assert 5 <= speed_mm_s[2] <= 100


def test_power_is_predicted_only_when_unrecorded(process):
    absorbed_w = process.conical_source.power[:, 0] * SETTINGS.thermal_properties.reference_power_w
    assert 0.4 * 6000 <= absorbed_w[0] <= 0.9 * 6000
    assert absorbed_w[1] == 0
    assert absorbed_w[2] > 0


def test_domain_has_positive_extent(process):
    assert (process.domain_min < process.domain_max).all()


def test_weighted_sum_normalizes_by_initial_values():
    weighted_sum = AdaptiveWeightedSum(["a", "b"], trainable=True, absolute_log_variance=False)
    assert weighted_sum({"a": torch.tensor(1000.0), "b": torch.tensor(0.01)}).item() == 1


def test_weighted_sum_uses_moving_average():
    weighted_sum = AdaptiveWeightedSum(["a", "b"], trainable=True, absolute_log_variance=False)
    weighted_sum({"a": torch.tensor(1000.0), "b": torch.tensor(0.01)})
    halved = torch.tensor(500.0, requires_grad=True)
    (loss := weighted_sum({"a": halved})).backward()
    assert loss.item() == pytest.approx(0.5 * 0.95)
    assert halved.grad.item() == pytest.approx(0.5 * 0.1 / 1000)


@pytest.mark.parametrize(("is_absolute", "expected"), [(False, math.log(0.5)), (True, 0)])
def test_log_variance_converges_to_optimum(is_absolute, expected):
    weighted_sum = AdaptiveWeightedSum(["a"], trainable=True, absolute_log_variance=is_absolute)
    optimizer = torch.optim.SGD(weighted_sum.parameters(), 0.03)
    for _ in range(150):
        optimizer.zero_grad()
        weighted_sum({"a": torch.tensor(4.0)}).backward()
        optimizer.step()
    assert weighted_sum.log_variances.item() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("pool_intensity", [0.1, 0.9])
def test_isotherm_loss_is_lowest_on_pool_outline(pool_intensity):
    image = torch.full((1, 1, 64, 80), 0.5)
    image[..., 24:40, 16:48] = pool_intensity
    mask = isotherm.estimate_pool_mask(image)
    xi, y, _ = isotherm.get_surface_points(mask, field_of_view=64).unbind(-1)
    aligned, shifted = (2.0 * ((abs(xi - centre) < 16) & (abs(y) < 8)) for centre in (-8, 8))
    assert isotherm.compute_isotherm_loss(aligned, mask) < 0.05
    assert isotherm.compute_isotherm_loss(shifted, mask) > 0.05
