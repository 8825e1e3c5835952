"""Checks and times gcm on a CUDA device. It needs no download.

python -m benchmarks.gpu    runs the `gpu` tests, compares verdicts with the CPU's, and trains each kind of network

With `--device cpu`, it exercises the benchmark itself on a machine without a GPU.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch
import tyro

import gcm
from benchmarks.results import format_markdown_table
from benchmarks.timing import TableRow, format_durations, format_range, measure_durations
from benchmarks.training_speed import write_features, write_images
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.config.presets import build_config
from gcm.config.schema import Config
from gcm.engine.loop import Stage, TrainingInterrupted, train_stage
from gcm.inference.recognizer import Recognizer
from gcm.training.run import train_model
from gcm.training.stages import StageContext, build_stage
from gcm.utils.devices import resolve_device

MAX_SCORE_DIFFERENCE = 1e-3  # Between the devices. Both compute verdicts in IEEE float32.
TIMED_REPORT_COUNT = 3  # The training loop reports once a second.


@contextmanager
def monitor_utilization(device: torch.device) -> Iterator[list[int]]:
    """Yields a list that receives the GPU's utilization in percent, sampled every 100 ms, when the block exits."""
    readings: list[int] = []
    if device.type != "cuda":
        yield readings
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    device_id = f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}"
    with subprocess.Popen(["nvidia-smi", device_id, *query], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield readings
        finally:
            process.terminate()
        readings += [int(value) for value in process.communicate()[0].split() if value.isdigit()]


def format_utilization(readings: list[int]) -> str:
    return f"{mean(readings):.0f}%" if readings else "not measured"


def compare_verdicts(name: str, device: torch.device) -> tuple[TableRow, bool]:
    """Returns the table row of the bundled model `name`, and whether its scores on `device` match the CPU's."""
    model = gcm.load(name, str(device))
    reference = gcm.load(name, "cpu")
    test_set = TestSetIndex(reference)
    inputs = test_set.compute_outputs(test_set.filter_available(np.arange(len(test_set.sample_ids)))[:200]).inputs
    pairs = list(zip(model.predict_preprocessed(inputs), reference.predict_preprocessed(inputs), strict=True))
    score_difference = max(abs(actual.score - expected.score) for actual, expected in pairs)
    match_count = sum(actual.label == expected.label for actual, expected in pairs)
    batch = np.resize(inputs, (20 if device.type == "cpu" else 10_000, *inputs.shape[1:]))
    with monitor_utilization(device) as readings:
        batch_durations = measure_durations(partial(model.predict_preprocessed, batch))
    row = [
        f"`{name}`",
        f"{match_count} of {len(pairs)}",
        f"{score_difference:.1e}",
        format_range([len(batch) / seconds for seconds in batch_durations]),
        format_utilization(readings),
        format_durations(measure_durations(partial(model.counterfactuals, inputs[0]), 5)),
    ]
    return row, score_difference <= MAX_SCORE_DIFFERENCE


class ThroughputMeter:
    """A `TrainingCallback` that stops a stage after `TIMED_REPORT_COUNT` reports."""

    def __init__(self) -> None:
        self.start_time = time.perf_counter()
        self.report_count = 0
        self.samples_per_second = 0.0

    def report_progress(self, stage: Stage, step: int, terms: dict[str, float]) -> None:
        self.report_count += 1
        self.samples_per_second = step * stage.batch_size / (time.perf_counter() - self.start_time)

    def is_stop_requested(self) -> bool:
        return self.report_count >= TIMED_REPORT_COUNT


def time_stages(model: Recognizer, directory: Path) -> Iterator[TableRow]:
    """Trains each network of `model` again, with warm kernels, for a few seconds, and yields its throughput."""
    context = StageContext(model.networks, model.load_dataset().train, directory)
    for name in model.networks.stage_names:
        stage = build_stage(name, context)
        stage.epochs *= 1000  # The meter ends the stage.
        meter = ThroughputMeter()
        with monitor_utilization(model.device) as readings, suppress(TrainingInterrupted):
            train_stage(stage, None, model.config.seed, model.precision, meter)
        stage.network.eval()
        yield [name, str(stage.batch_size), f"{meter.samples_per_second:,.0f}", format_utilization(readings)]


def build_configs(directory: Path) -> dict[str, Config]:
    """Returns short runs with networks of the default sizes. Together they train every kind of network."""
    write_images(directory / "images", 1200)
    write_features(
        directory / "features", seen_class_count=4, unseen_class_count=2, attribute_count=8, sample_count=6000
    )
    build_short_config = partial(build_config, classifier_epochs=1.0, gcm_epochs=1.0)
    return {
        "digits": build_short_config("digits", gates="all", rival_epochs=1.0, shortcut_pictures=1000),
        "photos": build_short_config(
            str(directory / "images"), kind="photos", renderer_epochs=0.5, distillation_epochs=0.5
        ),
        "features": build_short_config(str(directory / "features"), gates="all"),
    }


def main(device: str = "cuda") -> None:
    torch_device = resolve_device(device)
    print(
        torch.cuda.get_device_name(torch_device) if torch_device.type == "cuda" else "CPU", f"torch {torch.__version__}"
    )
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/utils"], check=False)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        os.environ["GCM_HOME"] = os.environ["GCM_DATA_DIR"] = str(directory / "home")
        rows, matches = zip(
            *(compare_verdicts(name, torch_device) for name in checkpoint.list_bundled_models()), strict=True
        )
        header = ["model", "labels equal to the CPU's", "largest score difference", "verdicts per second"]
        print(format_markdown_table([*header, "GPU utilization", "all counterfactuals of one"], rows), flush=True)
        stage_rows = []
        for name, config in build_configs(directory).items():
            model = train_model(config, directory / f"run-{name}", device)
            stage_rows += [[name, *row] for row in time_stages(model, directory / f"state-{name}")]
        header = ["run", "network", "batch size", "samples per second", "GPU utilization"]
        print(f"\n{format_markdown_table(header, stage_rows)}")
    if tests.returncode or not all(matches):
        raise SystemExit(f"The tests failed, or a score differs from the CPU's by more than {MAX_SCORE_DIFFERENCE}.")


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except gcm.GcmError as error:
        raise SystemExit(str(error)) from None
