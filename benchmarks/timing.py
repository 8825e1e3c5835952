"""Timers, a memory monitor and synthetic inputs for the speed benchmarks."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import torch
from PIL import Image

from gcm.utils.devices import resolve_device, supports_bfloat16

TableRow = list[str]

SLOW_REPEAT_COUNT = 3  # Of a measurement that takes seconds.


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_durations(function: Callable[[], object], repeat_count: int = SLOW_REPEAT_COUNT) -> list[float]:
    return [measure_seconds(function) for _ in range(repeat_count)]


def format_range(values: Sequence[float], unit: str = "", scale: float = 1) -> str:
    """Returns the median of `values` with `unit`, followed by their minimum and maximum."""
    middle, lowest, highest = (float(f"{scale * reduce(values):.3g}") for reduce in (median, min, max))
    return f"{middle:,g}{unit} ({lowest:,g} to {highest:,g})"


def format_durations(seconds: Sequence[float]) -> str:
    return format_range(seconds, " ms", 1000) if median(seconds) < 1 else format_range(seconds, " s")


def measure_matmul_gflops() -> float:
    """Returns the throughput of a float32 matrix product in GFLOP/s."""
    matrix = torch.rand(2048, 2048)
    return 2 * 2048**3 / median(measure_durations(lambda: matrix @ matrix, 5)) / 1e9


def describe_hardware(gflops_readings: Sequence[float]) -> str:
    device = resolve_device()
    return (
        f"{device.type.upper()}, {torch.get_num_threads()} threads, {'with' if supports_bfloat16(device) else 'no'} "
        f"bfloat16 hardware; a float32 matrix product on the CPU ran at {format_range(gflops_readings, ' GFLOP/s')}."
    )


@dataclass
class MemoryTrace:
    readings: list[int] = field(default_factory=list)

    @property
    def formatted_peak(self) -> str:
        return f"{max(self.readings) / 1e9:.2f} GB"


@contextmanager
def monitor_memory(process: psutil.Process | None = None) -> Iterator[MemoryTrace]:
    """Reads a process's resident memory twenty times a second."""
    process = process or psutil.Process()
    is_finished = threading.Event()
    memory = MemoryTrace([process.memory_info().rss])

    def poll_memory() -> None:
        with suppress(psutil.Error):
            while not is_finished.wait(0.05):
                memory.readings.append(process.memory_info().rss)

    threading.Thread(target=poll_memory).start()
    try:
        yield memory
    finally:
        is_finished.set()


def run_command(*arguments: object) -> tuple[float, str]:
    """Runs a `gcm` command, and returns its duration in seconds and its formatted peak memory."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "gcm", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    with monitor_memory(process) as memory:
        stderr = process.communicate()[1]
    if process.returncode:
        raise SystemExit(stderr.decode(errors="replace")[-500:])
    return time.perf_counter() - start, memory.formatted_peak


def repeat_command(*arguments: object) -> tuple[list[float], str]:
    """Runs a `gcm` command `SLOW_REPEAT_COUNT` times, and returns the durations and the last run's peak memory."""
    durations, peak_memories = zip(*(run_command(*arguments) for _ in range(SLOW_REPEAT_COUNT)), strict=True)
    return list(durations), peak_memories[-1]


def time_quick_training(output_directory: Path, *arguments: object) -> tuple[float, str]:
    """Runs `gcm train --preset quick` with an empty `GCM_HOME`, and returns its duration and formatted peak memory."""
    os.environ["GCM_HOME"] = f"{output_directory}-home"
    return run_command("train", *arguments, "--preset", "quick", "--out", output_directory)


def generate_synthetic_images(count: int, shape: tuple[int, ...], seed: int = 0) -> list[Image.Image]:
    """Returns black images in which 30% of the values are random."""
    generator = np.random.default_rng(seed)
    pixels = generator.integers(256, size=(count, *shape), dtype=np.uint8) * (generator.random((count, *shape)) < 0.3)
    return [Image.fromarray(image.squeeze()) for image in pixels]
