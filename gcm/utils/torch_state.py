"""Scopes torch's global state, so that the caller's settings affect no result and are restored afterwards."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

AUTOCAST_DEVICE_TYPES = ("cpu", "cuda", "mps")
CPU = torch.device("cpu")


class _IeeeFloat32:
    """Disables TF32 and bfloat16 in float32 kernels. The flags are shared, so the last thread to exit restores them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.entry_count = 0
        self.overridden: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self.lock:
            self.entry_count += 1
            for operation in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv):
                if operation.fp32_precision not in ("ieee", "none"):
                    self.overridden.append((operation, operation.fp32_precision))
                    operation.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.entry_count -= 1
            if not self.entry_count:
                for operation, precision in self.overridden:
                    operation.fp32_precision = precision
                self.overridden.clear()


_ieee_float32 = _IeeeFloat32()


@contextmanager
def full_precision() -> Iterator[None]:
    """Computes in IEEE float32, without the caller's autocast or TF32, whose rounding could flip a verdict."""
    with _ieee_float32, ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, AUTOCAST_DEVICE_TYPES):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextmanager
def autocast(device: torch.device, precision: torch.dtype) -> Iterator[None]:
    """Runs eligible operations on `device` in `precision`, and all others in full precision."""
    with full_precision(), ExitStack() as stack:
        if precision != torch.float32:
            # Inside a caller's autocast, torch would keep its casts of the weights after they are updated.
            stack.callback(torch.clear_autocast_cache)
            stack.enter_context(torch.autocast(device.type, precision))
        yield


@contextmanager
def preserve_random_state(device: torch.device = CPU) -> Iterator[None]:
    """Restores the default generators of the CPU and of `device` when the block exits."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield


def seed_generators(seed: int, device: torch.device) -> None:
    """Seeds the default generators of the CPU and of `device`. `torch.manual_seed` would reseed every other GPU too."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def isolate_training(device: torch.device) -> Iterator[None]:
    """Enables gradients and full precision whatever the caller's modes are, and preserves the random state."""
    with torch.inference_mode(False), torch.enable_grad(), full_precision(), preserve_random_state(device):
        yield
