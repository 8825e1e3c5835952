"""Estimates the duration of a run by timing a small step of each stage on synthetic samples."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gcm.config.presets import get_dataset_stats
from gcm.config.schema import Config
from gcm.data.dataset import Samples
from gcm.data.task import Task
from gcm.models.components import ModelComponents
from gcm.training.stages import StageContext, build_stage
from gcm.utils.devices import resolve_precision
from gcm.utils.torch_state import autocast, isolate_training

SAMPLE_COUNT = 24
CLASS_COUNT = 6
NOMINAL_FEATURE_SIZE = 1024
STARTUP_SECONDS = 10


def estimate_training_seconds(config: Config, device: torch.device) -> float:
    """Returns the expected duration on `device`, excluding the backbone, the surrogate and baseline networks."""
    stats = get_dataset_stats(config.dataset)
    rng = np.random.default_rng(0)
    if config.learns_features:
        shape = config.benchmark.shape if config.benchmark else (config.picture_size, config.picture_size, 3)
        inputs: np.ndarray = rng.integers(256, size=(SAMPLE_COUNT, *shape), dtype=np.uint8)
    else:
        inputs = rng.random((SAMPLE_COUNT, NOMINAL_FEATURE_SIZE), np.float32)
    kind = config.kind if config.learns_features else "features"
    config = replace(config, gates="default", backbone="", kind=kind, shortcut_pictures=0)
    networks = ModelComponents(config, inputs.shape[1:], torch.eye(CLASS_COUNT, device=device), CLASS_COUNT)
    seconds_per_sample = 0.0
    with isolate_training(device), tempfile.TemporaryDirectory() as temporary_directory:
        context = StageContext(
            networks, Samples(inputs, np.arange(SAMPLE_COUNT) % CLASS_COUNT), Path(temporary_directory)
        )
        for name in networks.stage_names:
            stage = build_stage(name, context)
            batch_size = stage.batch_size if name == "feature_gcm" or inputs.ndim == 2 else SAMPLE_COUNT
            indices = torch.arange(batch_size, device=device) % SAMPLE_COUNT
            durations = []
            for _ in range(2):  # The first step includes kernel selection.
                start_time = time.perf_counter()
                with autocast(device, resolve_precision(device)):
                    loss = stage.compute_losses(indices, 0.5)["loss"]
                loss.backward()
                loss.item()
                durations.append(time.perf_counter() - start_time)
            # Thresholds and evaluation cost about as much as two more epochs of the classifier.
            seconds_per_sample += min(durations) / len(indices) * (stage.epochs + (2 if name == "classifier" else 0))
            networks.get_submodule(name).requires_grad_(False)
    fold_count = config.rehearsals if stats.task is Task.ZERO_SHOT or config.attributes else 0
    return (1 + fold_count) * (STARTUP_SECONDS + seconds_per_sample * stats.train_sample_count)
