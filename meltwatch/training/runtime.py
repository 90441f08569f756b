"""The training process's runtime: device, precision, torchrun rank and progress output."""

import atexit
import os
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from time import monotonic

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import distributed

PROGRESS_LINE_COUNT = 10


@cache
def get_device() -> torch.device:
    """Return this process's GPU, or the CPU.

    Under torchrun, the first call also initializes the process group.
    """
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return device


def get_rank() -> int:
    """Return this process's rank, or 0 outside torchrun. Only rank 0 prints and writes files."""
    get_device()
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of ranks, or 1 outside torchrun."""
    get_device()
    return distributed.get_world_size() if distributed.is_initialized() else 1


def get_compute_dtype() -> torch.dtype:
    """Return the autocast dtype.

    bfloat16 requires native hardware support, because its emulation is slower than float32.
    """
    if get_device().type == "cuda":
        has_native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_native_bf16 else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def use_mixed_precision() -> torch.autocast:
    """Return an autocast context for `get_compute_dtype()`, disabled for float32."""
    dtype = get_compute_dtype()
    return torch.autocast(get_device().type, dtype, enabled=dtype != torch.float32)


def track_progress(description: str, step_count: int, first_step: int = 0) -> Iterator[int]:
    """Yield `range(first_step, step_count)` and report the remaining time on stderr.

    A terminal shows a progress bar. A log receives one line per 10% of `step_count`.
    """
    console = Console(stderr=True, quiet=get_rank() != 0, markup=False, highlight=False)
    if console.is_terminal:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=console) as progress:
            task = progress.add_task(description, total=step_count, completed=first_step)
            for step in range(first_step, step_count):
                yield step
                progress.advance(task)
        return
    start_s = monotonic()
    for step in range(first_step, step_count):
        yield step
        completed_steps = step + 1
        if is_interval_end(completed_steps, step_count, PROGRESS_LINE_COUNT):
            step_s = (monotonic() - start_s) / (completed_steps - first_step)
            remaining = timedelta(seconds=round(step_s * (step_count - completed_steps)))
            console.print(f"{description}: {completed_steps}/{step_count}, {remaining} left")


def is_interval_end(completed_steps: int, step_count: int, interval_count: int) -> bool:
    """Return whether the last completed step ends one of `interval_count` equal intervals."""
    previous_interval = (completed_steps - 1) * interval_count // step_count
    return completed_steps * interval_count // step_count > previous_interval
