"""The training loop that every stage uses."""

import math
import time
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from gcm.engine import distributed
from gcm.engine.optimizer import MuonAdamOptimizer
from gcm.errors import GcmError
from gcm.utils.tensors import add_prefix, load_tensors, save_tensors, strip_prefix
from gcm.utils.torch_state import autocast, seed_generators

SAVE_INTERVAL_SECONDS = 4.0
REPORT_INTERVAL_SECONDS = 1.0
REPORT_INTERVAL_STEPS = 20  # Replaces the interval in seconds when several ranks must synchronize at one step.

LossTerms = dict[str, Tensor]
NetworkT = TypeVar("NetworkT", bound=nn.Module, covariant=True)


class Stage(ABC, Generic[NetworkT]):
    """A network with its optimizer, its schedule and its losses."""

    def __init__(
        self,
        name: str,
        network: NetworkT,
        sample_count: int,
        epochs: float,
        batch_size: int,
        **optimizer_settings: float,
    ) -> None:
        """`name` is part of every random seed. `optimizer_settings` are passed to `MuonAdamOptimizer`."""
        self.name = name
        self.network = network
        self.sample_count = sample_count
        self.epochs = epochs
        self.batch_size = batch_size
        self.optimizer = MuonAdamOptimizer(network, **optimizer_settings)

    @abstractmethod
    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        """Returns "loss" and any terms to log for the samples at `indices`. `progress` runs from 0 to 1."""

    def finish_epoch(self, epoch: int) -> bool:
        """Runs after each epoch. Returns True to end the stage early."""
        return False

    @property
    def steps_per_epoch(self) -> int:
        return max(1, self.sample_count // self.batch_size)

    @property
    def step_count(self) -> int:
        return max(1, round(self.epochs * self.steps_per_epoch))


class TrainingCallback(Protocol):
    """Receives the loop's progress, and can interrupt it."""

    def report_progress(self, stage: Stage, step: int, terms: dict[str, float]) -> None:
        """Runs on rank 0. `terms` holds the mean of each loss term since the previous report."""

    def is_stop_requested(self) -> bool: ...


class TrainingInterrupted(Exception):
    """Training stopped on request, after saving its state."""


def get_lr_multiplier(progress: float) -> float:
    """Returns the schedule's factor at `progress` in [0, 1]: a linear warm-up, a plateau, and a linear decay to 0."""
    return min(0.1 + progress / 0.03, 1.0, (1 - progress) / 0.7)


def derive_seed(*keys: object) -> int:
    """Returns a 32-bit seed that depends only on the `repr` of `keys`."""
    return zlib.crc32(repr(keys).encode())


def train_stage(
    stage: Stage[nn.Module], state_path: Path | None, seed: int, precision: torch.dtype, callback: TrainingCallback
) -> None:
    """Trains `stage.network`, resuming from `state_path` if it exists and saving to it periodically, unless it is None.

    Each step is seeded by its index, so a resumed run reproduces an uninterrupted one.
    Raises `TrainingInterrupted` if `callback` requests a stop.
    """
    device = next(stage.network.parameters()).device
    rank = distributed.get_rank()
    world_size = distributed.get_world_size()
    first_step = _load_state(stage, state_path) if state_path and state_path.exists() else 0
    distributed.broadcast_state(stage.network)
    last_save_time = last_report_time = time.monotonic()
    unreported_terms: list[LossTerms] = []
    stage.network.train()
    for step in range(first_step, stage.step_count):
        epoch, batch_index = divmod(step, stage.steps_per_epoch)
        if batch_index == 0 or step == first_step:
            seed_generators(derive_seed(seed, stage.name, "order", epoch), device)
            permutation = torch.randperm(stage.sample_count).to(device)
        seed_generators(derive_seed(seed, stage.name, step, rank), device)
        indices = permutation[batch_index * stage.batch_size : (batch_index + 1) * stage.batch_size][rank::world_size]
        progress = step / stage.step_count
        with autocast(device, precision):
            terms = stage.compute_losses(indices, progress)
        terms["loss"].backward()
        distributed.average_gradients(stage.network)
        with autocast(device, precision):
            stage.optimizer.step(get_lr_multiplier(progress))
        unreported_terms.append({name: value.detach() for name, value in terms.items()})
        is_last_step = step + 1 == stage.step_count
        if batch_index + 1 == stage.steps_per_epoch:
            is_last_step |= stage.finish_epoch(epoch)

        # Reading a loss synchronizes with the GPU, so losses are read only when a report is due.
        is_report_due = (
            step % REPORT_INTERVAL_STEPS == 0
            if world_size > 1
            else time.monotonic() - last_report_time >= REPORT_INTERVAL_SECONDS
        )
        if not is_report_due and not is_last_step:
            continue
        means = {name: torch.stack([entry[name] for entry in unreported_terms]).float().mean().item() for name in terms}
        if not math.isfinite(means["loss"]):
            raise GcmError(
                f"Non-finite loss ({means['loss']}) in stage '{stage.name}' at step {step + 1}; "
                "reduce --nu, --rho or --reconstruction."
            )
        if distributed.is_main_process():
            callback.report_progress(stage, step + 1, means)
        if is_last_step:
            break
        unreported_terms.clear()
        last_report_time = time.monotonic()
        should_stop = distributed.broadcast_object(callback.is_stop_requested())
        is_save_due = should_stop or last_report_time - last_save_time > SAVE_INTERVAL_SECONDS
        if state_path and is_save_due and distributed.is_main_process():
            _save_state(stage, state_path, step + 1)
            last_save_time = last_report_time
        if should_stop:
            raise TrainingInterrupted
    stage.network.eval()


def _save_state(stage: Stage[nn.Module], path: Path, step: int) -> None:
    state = add_prefix("network", stage.network.state_dict()) | add_prefix("optimizer", stage.optimizer.state_dict())
    save_tensors(path, state | {"step": torch.tensor(step)})


def _load_state(stage: Stage[nn.Module], path: Path) -> int:
    """Restores the network and the optimizer from `path`, and returns the index of the next step."""
    state = load_tensors(path)
    stage.network.load_state_dict(strip_prefix("network", state))
    stage.optimizer.load_state_dict(strip_prefix("optimizer", state))
    return int(state["step"])
