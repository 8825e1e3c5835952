"""Reports training progress: a progress bar, the loss history, a probe of z and a grid of counterfactuals."""

import time
from functools import cached_property
from pathlib import Path

import torch
from tqdm import tqdm

from gcm.data.dataset import Samples
from gcm.engine import distributed
from gcm.engine.loop import Stage
from gcm.evaluation.faithfulness import compute_posterior, compute_probe_accuracy
from gcm.evidence import Evidence
from gcm.models.components import ModelComponents
from gcm.plotting.grids import build_counterfactual_grid
from gcm.rendering.factory import create_renderer
from gcm.rendering.interface import CounterfactualRenderer
from gcm.rendering.retrieval import RetrievalRenderer
from gcm.training import progress
from gcm.utils.files import atomic_write

MAX_PREVIEW_TIME_FRACTION = 0.05  # Of the training time, for probes and previews together.
PREVIEW_CLASS_COUNT = 10
PREVIEW_SAMPLE_COUNT = 8


class Monitor:
    """The `TrainingCallback` of a run. It uses only validation samples, and does not affect the trained weights."""

    def __init__(
        self, run_directory: Path, networks: ModelComponents, validation: Samples, stage: Stage, holdout_fold: int
    ) -> None:
        self.run_directory = run_directory
        self.networks = networks
        self.samples = validation[:400]
        self.holdout_fold = holdout_fold
        title = f"holdout fold {holdout_fold}, {stage.name}" if holdout_fold else stage.name
        self.progress_bar = tqdm(
            total=stage.step_count, desc=title, unit="step", mininterval=1, disable=not distributed.is_main_process()
        )
        self.first_report_time: float | None = None
        self.start_time = self.next_preview_time = time.monotonic()

    def is_stop_requested(self) -> bool:
        return progress.get_stop_path(self.run_directory).exists()

    def report_progress(self, stage: Stage, step: int, terms: dict[str, float]) -> None:
        """Updates the progress bar and file. Outside holdout folds, it also updates the history and the preview."""
        now = time.monotonic()
        if self.first_report_time is None:
            self.first_report_time = now
            self.progress_bar.n = self.progress_bar.last_print_n = self.progress_bar.initial = step
            self.start_time -= self._read_elapsed_seconds(stage.name, step)
            remaining_seconds = None
        else:
            seconds_per_step = (now - self.first_report_time) / (step - self.progress_bar.initial)
            remaining_seconds = (stage.step_count - step) * seconds_per_step
        self.progress_bar.set_postfix(loss=f"{terms['loss']:.3f}", refresh=False)
        self.progress_bar.update(step - self.progress_bar.n)
        progress.write_progress(
            self.run_directory,
            progress.Progress(stage.name, step, stage.step_count, remaining_seconds, self.holdout_fold),
        )
        if self.holdout_fold:
            return
        if now >= self.next_preview_time or step == stage.step_count:
            terms = terms | self._run_validation(stage.name)
            self.next_preview_time = now + (time.monotonic() - now) / MAX_PREVIEW_TIME_FRACTION
        terms["seconds"] = now - self.start_time
        rounded = {name: float(f"{value:.4g}") for name, value in terms.items()}
        progress.append_history(self.run_directory, {"stage": stage.name, "step": step} | rounded)

    def _read_elapsed_seconds(self, stage_name: str, step: int) -> float:
        """Returns the training time of `stage_name` before `step`, which is 0 unless the stage was resumed."""
        records = progress.read_history(self.run_directory)
        return max(
            (record["seconds"] for record in records if record["stage"] == stage_name and record["step"] < step),
            default=0,
        )

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence.from_dataset(self.networks, self.samples.inputs)

    @cached_property
    def _renderer(self) -> CounterfactualRenderer:
        return create_renderer(
            self.networks,
            torch.float32,
            lambda: RetrievalRenderer.from_samples(self.networks, self.samples),
        )

    def _run_validation(self, stage_name: str) -> dict[str, float]:
        """Saves the preview of a generative stage. For the GCM, it also returns the accuracy of a probe on z."""
        is_gcm = stage_name == self.networks.config.gcm_name
        if not is_gcm and stage_name != "renderer":
            return {}
        images = self._renderer.render(
            self._evidence[:PREVIEW_SAMPLE_COUNT], self.networks.attributes[:PREVIEW_CLASS_COUNT]
        )
        with atomic_write(self.run_directory / progress.PREVIEW_FILE) as temporary_path:
            build_counterfactual_grid(self.samples[:PREVIEW_SAMPLE_COUNT].display_images, images).save(temporary_path)
        if not is_gcm:
            return {}
        return {
            "z_probe": compute_probe_accuracy(compute_posterior(self._evidence), torch.from_numpy(self.samples.labels))
        }
