"""The resumable training loop shared by pre-training, fine-tuning and distillation."""

import math
import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from meltwatch.core.errors import InputError
from meltwatch.training.runtime import (
    get_compute_dtype,
    get_device,
    get_rank,
    get_world_size,
    is_interval_end,
    track_progress,
    use_mixed_precision,
)

type Batch = dict[str, Tensor]
type BatchSampler = Callable[[int, np.random.Generator], Batch]
"""Maps a step index and that step's random generator to a batch."""
type Curves = dict[str, list[tuple[int, float]]]
"""Maps a metric's name to its (completed steps, value) points."""
type Checkpoint = dict[str, Any]

MAX_CURVE_POINTS = 200
CHECKPOINT_INTERVAL_S = 30.0
CHECKPOINT_VERSION = 1


class TrainingError(InputError):
    """Training cannot produce a usable network. The message gives the cause and the remedy."""


def run_training_loop(
    stage_name: str,
    module: nn.Module,
    sample_batch: BatchSampler,
    *,
    step_count: int,
    optimizer: torch.optim.Optimizer,
    seed: int,
    checkpoint_path: Path | None,
    validate: Callable[[int], Mapping[str, float]] | None = None,
    validation_count: int = 10,
) -> Curves:
    """Train `module` in place, and leave it on the CPU in evaluation mode.

    Each step's seed depends only on `seed`, the step index and the rank, so a resumed run ends
    with the same weights as an uninterrupted one.

    Args:
        stage_name: Prefix of progress lines and error messages.
        module: Maps a batch to named scalars. "loss" is minimized, and all are recorded as curves.
        optimizer: Its learning rates are the peaks of a one-cycle schedule.
        checkpoint_path: File to resume from and save to. None disables checkpoints.
        validate: Maps the number of completed steps to additional metrics. It is called
            `validation_count` times, with `module` in evaluation mode.
    """
    module.to(get_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = _Trainer(stage_name, module, optimizer, step_count, seed)
    if checkpoint_path is not None:
        trainer.restore_state(checkpoint_path)
    is_distributed = get_world_size() > 1
    network = DistributedDataParallel(module, static_graph=True) if is_distributed else module
    network.train()
    last_save_s = monotonic()
    for step in track_progress(stage_name, step_count, trainer.completed_steps):
        scalars = trainer.run_step(network, sample_batch(step, _seed_step(seed, step)))
        completed_steps = trainer.completed_steps
        if is_interval_end(completed_steps, step_count, MAX_CURVE_POINTS):
            trainer.record_metrics({name: value.item() for name, value in scalars.items()})
        if validate is not None and is_interval_end(completed_steps, step_count, validation_count):
            network.eval()
            trainer.record_metrics(validate(completed_steps))
            network.train()
        is_save_due = monotonic() - last_save_s >= CHECKPOINT_INTERVAL_S
        if checkpoint_path and (completed_steps == step_count or is_save_due):
            trainer.save_state(checkpoint_path)
            last_save_s = monotonic()
    if is_distributed:  # Each rank's batch-norm statistics include its own last batch.
        for buffer in module.buffers():
            distributed.broadcast(buffer, 0)
    module.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return trainer.curves


def _seed_step(seed: int, step: int) -> np.random.Generator:
    """Seed torch's global generator for `step`, and return the step's NumPy generator."""
    rng = np.random.default_rng([seed, step, get_rank()])
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


@dataclass
class _Trainer:
    """The mutable state of one training run."""

    stage_name: str
    module: nn.Module
    optimizer: torch.optim.Optimizer
    step_count: int
    seed: int
    completed_steps: int = 0
    curves: Curves = field(default_factory=dict)

    def __post_init__(self) -> None:
        peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.scheduler = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, peak_rates, self.step_count
        )
        self.grad_scaler = torch.GradScaler(
            get_device().type, enabled=get_compute_dtype() == torch.float16
        )
        self.components: dict[str, Any] = {
            "module": self.module,
            "optimizer": self.optimizer,
            "schedule": self.scheduler,
            "scaler": self.grad_scaler,
        }
        """The objects that have a `state_dict`, by checkpoint key."""

    def run_step(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """Run one optimizer step. `network` is `module` or its distributed wrapper."""
        with use_mixed_precision():
            device_batch = {name: tensor.to(get_device()) for name, tensor in batch.items()}
            scalars: dict[str, Tensor] = network(device_batch)
        self.grad_scaler.scale(scalars["loss"]).backward()
        self.grad_scaler.step(self.optimizer)
        self.grad_scaler.update()
        self.optimizer.zero_grad()
        self.scheduler.step()
        self.completed_steps += 1
        return scalars

    def record_metrics(self, metrics: Mapping[str, float]) -> None:
        """Append `metrics` to the curves. Raise TrainingError if one is not finite."""
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"{self.stage_name} diverged: {name} is {value} at step "
                    f"{self.completed_steps} with seed {self.seed}. Try another --seed."
                )
            self.curves.setdefault(name, []).append((self.completed_steps, value))

    def save_state(self, path: Path) -> None:
        states = {key: component.state_dict() for key, component in self.components.items()}
        progress = {"plan": self._get_signature(), "done": self.completed_steps}
        save_checkpoint(path, progress | {"curves": self.curves} | states)

    def restore_state(self, path: Path) -> None:
        """Load the checkpoint at `path`, if it exists."""
        checkpoint = load_checkpoint(path)
        if checkpoint is None:
            return
        if checkpoint["plan"] != self._get_signature():
            raise InputError(
                f"{path}: the checkpoint has a different step count, seed or architecture. "
                "Delete it to restart training."
            )
        for key, component in self.components.items():
            component.load_state_dict(checkpoint[key])
        self.completed_steps, self.curves = checkpoint["done"], checkpoint["curves"]

    def _get_signature(self) -> tuple[object, ...]:
        """Return the values that must match for a checkpoint to be compatible."""
        shapes = {name: list(tensor.shape) for name, tensor in self.module.state_dict().items()}
        return self.step_count, self.seed, shapes


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Replace `path` atomically. Only rank 0 writes."""
    if get_rank() != 0:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        torch.save({"version": CHECKPOINT_VERSION, **checkpoint}, file)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def load_checkpoint(path: Path) -> Checkpoint | None:
    """Return the checkpoint at `path`, or None if the file does not exist.

    Rank 0 reads the file and broadcasts it, so the ranks need no shared file system.
    """
    payload = [_read_checkpoint(path) if get_rank() == 0 and path.exists() else None]
    if get_world_size() > 1:
        distributed.broadcast_object_list(payload)
    return payload[0]


def _read_checkpoint(path: Path) -> Checkpoint:
    try:
        checkpoint: Checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path}: the checkpoint is corrupt. Delete it to restart training."
        ) from error
    if checkpoint["version"] > CHECKPOINT_VERSION:
        raise InputError(
            f"{path}: checkpoint version {checkpoint['version']} is newer than the supported "
            f"version {CHECKPOINT_VERSION}. Upgrade Meltwatch, or delete it to restart training."
        )
    return checkpoint
