"""Selects the device and the floating-point precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gcm.errors import GcmError
from gcm.utils.device_errors import is_device_error, is_out_of_memory_error, summarize_error
from gcm.utils.notices import warn_once

MIN_GPU_MEMORY_BYTES = 512 * 2**20  # With less, even the bundled models' workspaces may not fit.


def get_requested_device(name: str = "auto") -> str:
    """Returns `name`, or for "auto" the value of GCM_DEVICE if that is set."""
    return (os.environ.get("GCM_DEVICE") or name) if name == "auto" else name


def resolve_device(name: str = "auto") -> torch.device:
    """Returns the device `name`, after testing it. "auto" is GCM_DEVICE, or a usable CUDA or MPS device, or the CPU."""
    name = get_requested_device(name)
    if name != "auto":
        if problem := _find_device_problem(name):
            raise GcmError(f"The device '{name}' is not available ({problem}); set device to auto or cpu.")
        return torch.device(name)
    name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if problem := _find_device_problem(name, MIN_GPU_MEMORY_BYTES):
        warn_once(f"Using the CPU, because the device '{name}' is not usable: {problem}.")
        return torch.device("cpu")
    return torch.device(name)


def _find_device_problem(name: str, min_memory_bytes: int = 0) -> str | None:
    """Returns why the device `name` cannot be used, or None if it can."""
    if name == "cpu":
        return None
    try:
        device = torch.device(name)
        _run_test_kernels(device)
        # The memory that this process holds counts as available, so that loading a model does not change the answer.
        if (
            device.type == "cuda"
            and torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) < min_memory_bytes
        ):
            return f"less than {min_memory_bytes >> 20} MiB of its memory is free"
    except (RuntimeError, AssertionError, ImportError) as error:
        return summarize_error(error)
    return None


def _run_test_kernels(device: torch.device) -> None:
    """A GPU that this build of torch does not support allocates memory, but fails in kernels, cuDNN or cuBLAS."""
    ones = torch.ones(2, 2, 2, 2, device=device)
    (torch.nn.functional.conv2d(ones, ones, padding=1).flatten(1).T @ ones.flatten(1)).cpu()


def supports_bfloat16(device: torch.device) -> bool:
    """Returns whether `device` has bfloat16 hardware. Emulation is 10 to 100 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "cpu":
        return torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported()
    return False


def resolve_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    """Returns the dtype `name`. "auto" is bfloat16 where `device` has the hardware, and float32 elsewhere."""
    if name not in ("auto", "float32", "bfloat16"):
        raise GcmError(f"precision must be auto, float32 or bfloat16, not '{name}'.")
    if name == "bfloat16" and not supports_bfloat16(device):
        raise GcmError(f"The device '{device}' has no bfloat16 hardware; set precision to auto or float32.")
    return torch.bfloat16 if name != "float32" and supports_bfloat16(device) else torch.float32


@contextmanager
def translate_oom_errors() -> Iterator[None]:
    """Translates an out-of-memory error, or another failure of the accelerator, into a `GcmError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory_error(error):
            raise GcmError(
                "The device ran out of memory: close other programs that use it, reduce --classifier-batch, "
                "--gcm-batch or --picture-size, or choose another --device."
            ) from error
        if is_device_error(error):
            raise GcmError(f"The device failed ({summarize_error(error)}); set device to cpu.") from error
        raise
