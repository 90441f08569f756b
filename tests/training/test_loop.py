"""The training loop, its checkpoints, and the runtime that it uses."""

import io
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from meltwatch.core.errors import InputError
from meltwatch.training import loop, runtime


class LinearRegression(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.01), nn.Linear(3, 1))

    def forward(self, batch):
        error = self.layers(batch["x"]).float()[:, 0] - batch["x"].sum(1)
        return {"loss": error.square().mean(), "max_error": error.abs().max()}


def sample_normal_batch(step, rng):
    return {"x": torch.randn(32, 3) + 0.01 * rng.normal()}


def train_regression(checkpoint_path=None, sampler=sample_normal_batch, **overrides):
    torch.manual_seed(0)
    module = LinearRegression()
    optimizer = torch.optim.AdamW(module.parameters(), 0.2)
    options = {"step_count": 40, "seed": 0, "checkpoint_path": checkpoint_path} | overrides
    curves = loop.run_training_loop("Regression", module, sampler, optimizer=optimizer, **options)
    return SimpleNamespace(module=module, curves=curves)


@pytest.fixture(scope="module")
def completed_run():
    return train_regression(validate=lambda steps: {"doubled": 2.0 * steps}, validation_count=2)


def test_loss_decreases(completed_run):
    losses = [value for _, value in completed_run.curves["loss"]]
    assert losses[-1] < 0.1 * losses[0]


def test_every_scalar_is_recorded_at_every_step(completed_run):
    assert [step for step, _ in completed_run.curves["max_error"]] == list(range(1, 41))


def test_validation_runs_at_equal_intervals(completed_run):
    assert completed_run.curves["doubled"] == [(20, 40.0), (40, 80.0)]


def test_module_ends_in_evaluation_mode(completed_run):
    assert not completed_run.module.training


@pytest.mark.parametrize(("seed", "is_equal"), [(0, True), (1, False)])
def test_seed_determines_losses(completed_run, seed, is_equal):
    assert (train_regression(seed=seed).curves["loss"] == completed_run.curves["loss"]) == is_equal


@pytest.fixture(scope="module")
def interrupted_runs(tmp_path_factory):
    """Interrupt a run at step 5, resume it, and then repeat it after its completion."""
    path, sampled_steps = tmp_path_factory.mktemp("checkpoints") / "run.pt", []

    def sample_and_interrupt_once(step, rng):
        sampled_steps.append(step)
        if len(sampled_steps) == 6:
            raise KeyboardInterrupt
        return sample_normal_batch(step, rng)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
        with pytest.raises(KeyboardInterrupt):
            train_regression(path, sample_and_interrupt_once, step_count=10)
        return SimpleNamespace(
            resumed=train_regression(path, sample_and_interrupt_once, step_count=10),
            repeated=train_regression(path, sample_and_interrupt_once, step_count=10),
            uninterrupted=train_regression(step_count=10),
            sampled_steps=sampled_steps,
        )


def test_resume_skips_completed_steps(interrupted_runs):
    assert interrupted_runs.sampled_steps == [*range(6), *range(5, 10)]


@pytest.mark.parametrize("run_name", ["resumed", "repeated"])
def test_resume_reproduces_weights(interrupted_runs, run_name):
    actual = getattr(interrupted_runs, run_name).module.state_dict()
    assert_close(actual, interrupted_runs.uninterrupted.module.state_dict(), rtol=0, atol=0)


def test_resume_reproduces_curves(interrupted_runs):
    assert interrupted_runs.resumed.curves == interrupted_runs.uninterrupted.curves


def test_failed_save_preserves_previous_checkpoint(tmp_path):
    loop.save_checkpoint(tmp_path / "run.pt", {"done": 1})
    with pytest.raises(TypeError):
        loop.save_checkpoint(tmp_path / "run.pt", {"done": (step for step in [2])})
    assert loop.load_checkpoint(tmp_path / "run.pt")["done"] == 1


@pytest.mark.parametrize(
    ("invalidate", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "corrupt"),
        (lambda path: path.write_bytes(b""), "corrupt"),
        (lambda path: torch.save({"version": 1, "module": Path()}, path), "corrupt"),
        (lambda path: torch.save({"version": 2}, path), "version 2"),
        (lambda path: path.unlink() or train_regression(path, step_count=3), "different step"),
    ],
)
def test_invalid_checkpoint_error_names_file(tmp_path, invalidate, message):
    train_regression(tmp_path / "run.pt", step_count=2)
    invalidate(tmp_path / "run.pt")
    with pytest.raises(InputError, match=rf"run\.pt.*{message}"):
        train_regression(tmp_path / "run.pt", step_count=2)


def test_nan_loss_raises_training_error():
    with pytest.raises(loop.TrainingError, match="diverged: loss is nan at step 1"):
        train_regression(sampler=lambda step, rng: {"x": torch.full((4, 3), torch.nan)})


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_cpu_uses_bfloat16_only_with_native_support(monkeypatch, has_bf16, dtype):
    monkeypatch.setattr(runtime, "get_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    with runtime.use_mixed_precision():
        assert nn.Linear(2, 2)(torch.ones(1, 2)).dtype == dtype


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_format_depends_on_terminal(monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stderr := io.StringIO())
    assert list(runtime.track_progress("Stage", 100, first_step=50)) == list(range(50, 100))
    assert "100/100" in stderr.getvalue()
    assert ("━" in stderr.getvalue()) == is_terminal
    assert stderr.getvalue().count(" left\n") == (0 if is_terminal else 5)
