"""Device selection with a mocked GPU."""

from unittest.mock import Mock

import pytest
import torch

import gcm
from gcm.engine import distributed
from gcm.models.components import ModelComponents
from gcm.utils import devices
from gcm.utils.notices import warn_once

NO_KERNEL_MESSAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def mock_gpu(monkeypatch):
    """Simulates two working GPUs with 8 GiB of free memory."""
    warn_once.cache_clear()
    monkeypatch.delenv("GCM_DEVICE", raising=False)
    monkeypatch.setattr(devices, "_run_test_kernels", Mock())
    for name, value in {"is_available": True, "device_count": 2, "mem_get_info": (2**33, 2**33)}.items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
    monkeypatch.setattr(torch.cuda, "memory_reserved", Mock(return_value=0))
    monkeypatch.setattr(torch.cuda, "set_device", Mock())


@pytest.fixture
def init_process_group(monkeypatch):
    """Simulates rank 1 of two under torchrun, and returns the mock of `init_process_group`."""
    for name, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.distributed, "init_process_group", Mock())
    monkeypatch.setattr(torch.distributed, "destroy_process_group", Mock())
    return torch.distributed.init_process_group


def test_resolve_device_prefers_a_working_gpu(caplog):
    assert devices.resolve_device().type == "cuda"
    assert not caplog.messages


@pytest.mark.parametrize("message", [NO_KERNEL_MESSAGE, "CUDA error: out of memory"])
def test_resolve_device_falls_back_to_the_cpu_and_logs_the_cause_once(caplog, message):
    devices._run_test_kernels.side_effect = RuntimeError(f"{message}\nCUDA kernel errors might be asynchronous.")
    assert [devices.resolve_device().type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.messages == [f"Using the CPU, because the device 'cuda' is not usable: {message}."]
    with pytest.raises(gcm.GcmError, match=message):
        devices.resolve_device("cuda")


def test_resolve_device_avoids_a_gpu_that_another_process_has_filled(caplog):
    torch.cuda.mem_get_info.return_value = (2**20, 2**33)
    assert devices.resolve_device().type == "cpu"
    assert "memory is free" in caplog.text
    torch.cuda.memory_reserved.return_value = 2**32
    assert devices.resolve_device().type == "cuda"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.", "ran out of memory"),
        ("CUDA out of memory. Tried to allocate 2.00 MiB.", "ran out of memory"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "ran out of memory"),
        (NO_KERNEL_MESSAGE, "no kernel image"),
    ],
)
def test_load_reports_a_device_error_and_not_a_damaged_checkpoint(monkeypatch, message, expected):
    monkeypatch.setattr(ModelComponents, "add_component", Mock(side_effect=RuntimeError(message)))
    with pytest.raises(gcm.GcmError, match=expected):
        gcm.load("mnist", "cpu")


@pytest.mark.parametrize(("has_nccl", "expected"), [(True, "nccl"), (False, "gloo")])
def test_process_group_uses_an_available_backend(monkeypatch, init_process_group, has_nccl, expected):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    with distributed.process_group("auto") as device:
        assert device == torch.device("cuda:1")
    assert init_process_group.call_args.args == (expected,)


def test_process_group_replaces_mps_with_the_cpu(monkeypatch, init_process_group, caplog):
    torch.cuda.is_available.return_value = False
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with distributed.process_group("auto") as device:
        assert device.type == "cpu"
    assert "does not support the device 'mps'" in caplog.text
    with pytest.raises(gcm.GcmError, match="not 'mps'"), distributed.process_group("mps"):
        pass


def test_process_group_raises_with_too_few_gpus(init_process_group):
    torch.cuda.device_count.return_value = 1
    with pytest.raises(gcm.GcmError, match=r"2 processes .* has 1"), distributed.process_group("auto"):
        pass
    init_process_group.assert_not_called()
