"""Data-parallel training under `torchrun` or `accelerate launch`. With a single process, every function is a no-op.

Each rank takes a shard of every batch, and the gradients are averaged. Only rank 0 writes to the run directory.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed, nn

from gcm.errors import GcmError
from gcm.utils.devices import get_requested_device, resolve_device
from gcm.utils.notices import warn_once

T = TypeVar("T")
PROCESS_GROUP_TIMEOUT = timedelta(hours=12)  # Other ranks block while rank 0 downloads or evaluates.


def get_world_size() -> int:
    return distributed.get_world_size() if _is_initialized() else 1


def get_rank() -> int:
    return distributed.get_rank() if _is_initialized() else 0


def is_main_process() -> bool:
    return get_rank() == 0


@contextmanager
def process_group(device_name: str) -> Iterator[torch.device]:
    """Initializes the process group if a launcher started several processes, and yields this rank's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _is_initialized():
        yield resolve_device(device_name)
        return
    device = _resolve_rank_device(get_requested_device(device_name))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL.
    distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def _resolve_rank_device(name: str) -> torch.device:
    """Returns this rank's GPU, or the CPU. Every rank of a machine chooses the same type, or they would deadlock."""
    if not distributed.is_available():
        raise GcmError("This build of torch does not support distributed training; run gcm without a launcher.")
    if name == "auto" and not torch.cuda.is_available():
        if torch.backends.mps.is_available():
            warn_once("Using the CPU, because distributed training does not support the device 'mps'.")
        name = "cpu"
    if name == "cpu":
        return torch.device(name)
    if name not in ("auto", "cuda"):
        raise GcmError(f"With several processes, device must be auto, cuda or cpu, not '{name}'.")
    process_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if process_count > (gpu_count := torch.cuda.device_count()):
        raise GcmError(
            f"Each of the {process_count} processes needs its own GPU, but this machine has {gpu_count}; "
            "start fewer processes, or set device to cpu."
        )
    return resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")


def broadcast_object(value: T) -> T:
    """Returns rank 0's `value` on every rank. Blocks until rank 0 calls this function."""
    values = [value]
    if get_world_size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def average_gradients(network: nn.Module) -> None:
    """Replaces each gradient of `network` by its mean over the ranks, with a single all-reduce."""
    if get_world_size() > 1:
        gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        flattened = torch.cat([gradient.flatten() for gradient in gradients]) / get_world_size()
        distributed.all_reduce(flattened)
        for gradient, mean in zip(gradients, flattened.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(mean.view(gradient.shape))


def broadcast_state(network: nn.Module) -> None:
    """Copies rank 0's parameters and buffers of `network` to every rank."""
    if get_world_size() > 1:
        for value in network.state_dict().values():
            contiguous_value = value.contiguous()
            distributed.broadcast(contiguous_value, 0)
            value.copy_(contiguous_value)


def _is_initialized() -> bool:
    return distributed.is_available() and distributed.is_initialized()
