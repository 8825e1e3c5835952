"""Executes a run: trains each network, calibrates the thresholds, evaluates, and saves the checkpoint."""

import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import torch
from filelock import FileLock, Timeout

from gcm import checkpoint
from gcm.config.ignored_settings import describe_ignored_settings
from gcm.config.schema import Config
from gcm.data.dataset import Dataset
from gcm.data.loading import load_dataset
from gcm.data.split_summary import SplitSummary
from gcm.data.task import Task
from gcm.engine import distributed
from gcm.engine.loop import TrainingInterrupted, derive_seed, train_stage
from gcm.errors import GcmError
from gcm.evaluation import calibration
from gcm.evaluation.embeddings import save_run_embeddings
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.scoring import score_samples
from gcm.evidence import Evidence
from gcm.gates import list_applicable_gates
from gcm.inference.experts import Experts
from gcm.inference.recognizer import Recognizer, load_weights
from gcm.models.backbone import Backbone
from gcm.models.components import ModelComponents
from gcm.training import progress
from gcm.training.class_holdout import build_class_holdout_fold, supports_class_holdout
from gcm.training.data_snapshot import check_snapshot
from gcm.training.model_calibration import calibrate_model
from gcm.training.monitor import Monitor
from gcm.training.resume_state import discard_damaged_files, discard_dependent_files, resolve_run_precision
from gcm.training.run_directory import check_directory_available, create_run
from gcm.training.stages import StageContext, build_stage
from gcm.training.validation import validate_config, validate_dataset
from gcm.utils.cancellation import cancellation_scope
from gcm.utils.devices import resolve_precision, translate_oom_errors
from gcm.utils.files import read_json, write_json
from gcm.utils.notices import logger
from gcm.utils.tensors import save_tensors, to_float16
from gcm.utils.threads import start_daemon
from gcm.utils.torch_state import isolate_training, seed_generators

T = TypeVar("T")
STOP_POLL_INTERVAL_SECONDS = 0.2


@translate_oom_errors()
def train_model(
    config: Config,
    run_directory: Path,
    device: str = "auto",
    precision: str = "auto",
    explicit_settings: Collection[str] = (),
    on_created: Callable[[Path], None] | None = None,
) -> Recognizer:
    """Trains a model with `config` in a new or empty `run_directory`, and returns it.

    `explicit_settings` names the fields that the user set. A warning is logged for each that has no effect.
    `on_created` receives `run_directory` before the first step, to add files to it.
    """
    with distributed.process_group(device) as target_device, isolate_training(target_device):
        if distributed.is_main_process():
            _create_validated_run(config, run_directory, target_device, precision, explicit_settings)
            if on_created:
                on_created(run_directory)
        return resume_training(distributed.broadcast_object(run_directory), str(target_device), precision)


@translate_oom_errors()
def resume_training(run_directory: Path, device: str = "auto", precision: str = "auto") -> Recognizer:
    """Continues a run from its saved state, and returns the model. Raises `TrainingInterrupted` on a stop request."""
    config = checkpoint.load_config(run_directory)
    with distributed.process_group(device) as target_device, isolate_training(target_device):
        if not distributed.broadcast_object((run_directory / checkpoint.MANIFEST_FILE).exists()):
            with _lock_run(run_directory) if distributed.is_main_process() else nullcontext():
                if distributed.is_main_process():
                    discard_damaged_files(run_directory)
                    checkpoint.upgrade_run(run_directory)
                    precision = resolve_run_precision(run_directory, target_device, precision)
                precision = distributed.broadcast_object(precision)
                run = Run(run_directory, config, target_device, resolve_precision(target_device, precision))
                # Several ranks stop only between training steps, where they can all do so at once.
                with cancellation_scope(run.raise_if_stopped if distributed.get_world_size() == 1 else None):
                    run.finish()
            distributed.broadcast_object(None)  # Other ranks wait until rank 0 has saved the manifest.
        return Recognizer.load(run_directory, str(target_device), precision)


def _create_validated_run(
    config: Config, run_directory: Path, device: torch.device, precision: str, explicit_settings: Collection[str]
) -> None:
    """Creates the run last, so that invalid settings, invalid data or a failed download leave no directory behind."""
    check_directory_available(run_directory)
    resolve_precision(device, precision)
    validate_config(config)
    dataset = load_dataset(config.data_spec)
    validate_dataset(config, dataset, distributed.get_world_size())
    if config.backbone:
        Backbone(config.backbone, device)
    create_run(run_directory, config)
    task = Task.from_class_counts(len(dataset.classes), len(dataset.attributes))
    for notice in describe_ignored_settings(config, explicit_settings, task, supports_class_holdout(dataset)):
        logger.warning(notice)


@contextmanager
def _lock_run(run_directory: Path) -> Iterator[None]:
    (run_directory / progress.STATE_DIRECTORY).mkdir(exist_ok=True)
    try:
        with FileLock(progress.get_lock_path(run_directory), timeout=2):
            try:
                yield
            finally:
                progress.get_stop_path(run_directory).unlink(missing_ok=True)
    except Timeout as error:
        raise GcmError(f"The run in {run_directory} is being trained by another process.") from error


@dataclass(frozen=True)
class Run:
    """One attempt to complete the run in `directory`. It skips each step whose output is already saved."""

    directory: Path
    config: Config
    device: torch.device
    precision: torch.dtype

    @property
    def state_directory(self) -> Path:
        return self.directory / progress.STATE_DIRECTORY

    @cached_property
    def backbone(self) -> Backbone | None:
        """The backbone, which is copied into the run so that the checkpoint is self-contained."""
        if not self.config.backbone:
            return None
        backbone_directory = self.directory / checkpoint.BACKBONE_DIRECTORY
        if distributed.is_main_process() and not (backbone_directory / "preprocessor_config.json").exists():
            self._report_activity("loading the backbone")
            self._download(partial(Backbone, self.config.backbone, self.device)).save(backbone_directory)
        return Backbone(distributed.broadcast_object(backbone_directory), self.device, is_in_run=True)

    def finish(self) -> None:
        """Trains, calibrates and evaluates the model, saves its manifest, and deletes the training state."""
        dataset = self._load_dataset()
        context = self._train_networks(dataset, self.config, self.directory)
        folds = range(self.config.rehearsals if supports_class_holdout(dataset) else 0)
        fold_thresholds = [self._calibrate_on_fold(dataset, fold) for fold in folds]
        if not distributed.is_main_process():
            return
        self._report_activity("setting thresholds")
        model = calibrate_model(self.directory, self.precision, context, dataset, fold_thresholds)
        self._report_activity("evaluating")
        exact_sample_count = self.config.exact_samples if model.task is Task.ZERO_SHOT else 0
        report, scores = evaluate_model(model, dataset, exact_sample_count, context.evidence)
        scores.save(self.directory)
        if not self.config.benchmark:  # A named data set can be downloaded again.
            save_run_embeddings(model, dataset.test, scores)
        checkpoint.save_manifest(self.directory, replace(model.manifest, report=dict(report)))
        checkpoint.get_tensor_path(self.directory, "teacher").unlink(missing_ok=True)
        for fold_directory in self.state_directory.glob("rehearsal-*"):
            shutil.rmtree(fold_directory)
        for stale_path in {*self.state_directory.glob("*.safetensors"), *self.directory.rglob(".????????.*")}:
            stale_path.unlink()

    def raise_if_stopped(self) -> None:
        if progress.get_stop_path(self.directory).exists():
            raise TrainingInterrupted

    def _report_activity(self, activity: str) -> None:
        if distributed.is_main_process():
            progress.write_progress(self.directory, progress.Progress(activity))

    def _report_download(self, fraction: float) -> None:
        self._report_activity(f"downloading, {fraction:.0%}")

    def _download(self, download: Callable[[], T]) -> T:
        """Returns the result of `download`, or abandons it and raises `TrainingInterrupted` on a stop request.

        It runs in another thread, because a stalled download calls no callback that could raise the exception.
        """
        future = start_daemon(download)
        while wait([future], STOP_POLL_INTERVAL_SECONDS).not_done:
            self.raise_if_stopped()
        return future.result()

    def _load_dataset(self) -> Dataset:
        if distributed.is_main_process() and (benchmark := self.config.benchmark):
            self._download(partial(benchmark.download, on_progress=self._report_download))
        self._report_activity(distributed.broadcast_object("reading the data"))
        dataset = load_dataset(self.config.data_spec)
        validate_dataset(self.config, dataset, distributed.get_world_size())
        if not distributed.is_main_process():
            return dataset
        check_snapshot(self.directory, dataset, self.config.dataset)
        print(SplitSummary.from_dataset(dataset).describe(), file=sys.stderr)
        if dataset.skip_messages:
            skipped_path = self.directory / progress.SKIPPED_FILE
            skipped_path.write_text(
                "\n".join(dataset.skip_messages) + "\n", encoding="utf-8", errors="backslashreplace"
            )
            print(f"Skipped {len(dataset.skip_messages):,} of the files; {skipped_path} lists them.", file=sys.stderr)
        return dataset

    def _train_networks(self, dataset: Dataset, config: Config, directory: Path, holdout_fold: int = 0) -> StageContext:
        """Trains each network that has no weights in `directory` yet, and loads them all."""
        attributes = torch.from_numpy(dataset.attributes).to(self.device)
        networks = ModelComponents(
            config, dataset.train.inputs.shape[1:], attributes, len(dataset.classes), self.backbone
        )
        context = StageContext(networks, dataset.train, directory / progress.STATE_DIRECTORY)
        if distributed.is_main_process():
            discard_dependent_files(directory, networks.stage_names)
        for name in networks.stage_names:
            weights_path = checkpoint.get_tensor_path(directory, name)
            if not distributed.broadcast_object(weights_path.exists()):
                if self.backbone and name == "classifier":
                    self._report_activity("computing the backbone's features")
                seed_generators(derive_seed(config.seed, name), self.device)
                stage = build_stage(name, context)
                monitor = Monitor(self.directory, networks, dataset.validation, stage, holdout_fold)
                with monitor.progress_bar:
                    train_stage(
                        stage,
                        checkpoint.get_tensor_path(context.state_directory, name),
                        config.seed,
                        self.precision,
                        monitor,
                    )
                if distributed.is_main_process():
                    save_tensors(weights_path, to_float16(networks.get_submodule(name).state_dict()))
            # Later stages and the thresholds must use the saved float16 weights.
            load_weights(distributed.broadcast_object(directory), networks, name)
        return context

    def _calibrate_on_fold(self, dataset: Dataset, fold: int) -> dict[str, float]:
        """Trains on the class holdout fold with index `fold`, and returns its gate thresholds and outlier bound."""
        fold_directory = self.state_directory / f"rehearsal-{fold + 1}"
        fold_dataset = build_class_holdout_fold(dataset, self.config.seed, fold)
        thresholds_path = fold_directory / "thresholds.json"
        is_calibrated = thresholds_path.exists() and calibration.OUTLIER_BOUND_KEY in read_json(thresholds_path)
        if not distributed.broadcast_object(is_calibrated):
            context = self._train_networks(
                fold_dataset, replace(self.config, renderer_epochs=0), fold_directory, fold + 1
            )
            if distributed.is_main_process():
                self._report_activity("setting thresholds")
                states = calibration.fit_gates(
                    context.evidence, context.labels, list_applicable_gates(context.networks)
                )
                evidence = Evidence.from_dataset(context.networks, fold_dataset.test.inputs)
                scores = score_samples(evidence, fold_dataset.test, states, Experts())
                thresholds = {gate: calibration.find_best_threshold(scores, gate) for gate in states}
                outlier_bound = calibration.compute_outlier_bound(evidence[~scores.is_seen])
                write_json(thresholds_path, thresholds | {calibration.OUTLIER_BOUND_KEY: outlier_bound})
        return read_json(distributed.broadcast_object(thresholds_path))
