"""`torchrun` runs this file as a script, in which each rank saves the gradients that its optimizer receives."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch import nn

from gcm.engine import distributed
from gcm.engine.loop import Stage, train_stage
from gcm.utils.tensors import load_tensors, save_tensors

SAMPLE_COUNT = 16


class RegressionStage(Stage):
    def compute_losses(self, indices, progress):
        inputs = torch.randn(SAMPLE_COUNT, 3, generator=torch.Generator().manual_seed(0))[indices]
        return {"loss": (self.network(inputs) - inputs.sin()).square().mean()}


def record_gradients(directory):
    """Trains for four steps, and returns the gradients by step and parameter name."""
    torch.manual_seed(distributed.get_rank())  # The loop must replace the other ranks' initial weights.
    network = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 3))
    stage = RegressionStage("regression", network, SAMPLE_COUNT, epochs=2, batch_size=8, adam_lr=0.01)
    steps = []
    stage.optimizer.adam.register_step_pre_hook(
        lambda *_: steps.append({name: parameter.grad.clone() for name, parameter in network.named_parameters()})
    )
    train_stage(stage, directory / "state.safetensors", 0, torch.float32, Mock(is_stop_requested=lambda: False))
    return {f"{step}.{name}": value for step, gradients in enumerate(steps) for name, value in gradients.items()}


@pytest.mark.slow
def test_train_stage_in_two_processes_gives_the_gradients_of_one(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, "--nproc-per-node=2", __file__, tmp_path], check=True)
    expected = record_gradients(tmp_path / "single")
    assert len(expected) == 16
    for rank in (0, 1):
        torch.testing.assert_close(load_tensors(tmp_path / f"rank-{rank}.safetensors"), expected)


if __name__ == "__main__":
    with distributed.process_group("cpu"):
        output_directory = Path(sys.argv[1])
        gradients = record_gradients(output_directory)
        save_tensors(output_directory / f"rank-{distributed.get_rank()}.safetensors", gradients)
