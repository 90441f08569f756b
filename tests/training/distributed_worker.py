"""Run by torchrun in test_distributed.py: pre-train, then resume from the final checkpoint."""

import sys
from pathlib import Path

import torch

from meltwatch.training.pretraining.trainer import pretrain_encoder
from meltwatch.training.runtime import get_rank
from tests.training.tiny_pretraining import TINY_SETTINGS, create_tiny_encoder, get_tiny_sample

output_directory = Path(sys.argv[1])
trained, resumed = create_tiny_encoder(), create_tiny_encoder()
# Only rank 0's path is written, which simulates machines without a shared file system.
checkpoint_path = output_directory / f"checkpoint-{get_rank()}.pt"
curves = pretrain_encoder(trained, get_tiny_sample(), TINY_SETTINGS, 0, checkpoint_path).curves
pretrain_encoder(resumed, get_tiny_sample(), TINY_SETTINGS, 0, checkpoint_path)
encoders = {"trained": trained, "resumed": resumed, "untrained": create_tiny_encoder()}
state_dicts = {name: encoder.state_dict() for name, encoder in encoders.items()}
torch.save(state_dicts | {"curves": curves}, output_directory / f"rank-{get_rank()}.pt")
