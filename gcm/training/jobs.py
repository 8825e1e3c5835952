"""A queue of background training jobs that runs one at a time. All its state is in the run directories.

A submitted run has a ticket file, whose modification time orders the queue, and a worker that holds its job lock.
The worker removes the ticket when it exits, so a ticket without a worker means that the worker was killed.
"""

import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from gcm import checkpoint
from gcm.config.schema import Config
from gcm.errors import GcmError
from gcm.training import progress
from gcm.training.data_snapshot import check_snapshot, read_snapshot
from gcm.training.run_directory import delete_unused_stored_data
from gcm.utils.cache import delete_cache_directories, get_dataset_cache_directory, get_model_cache_directory
from gcm.utils.paths import get_runs_directory
from gcm.utils.processes import get_cpu_count, is_locked, read_last_log_line, read_thread_limit, start_worker

Status = Literal["queued", "running", "stopping", "stopped", "failed", "finished"]
ACTIVE_STATUSES = ("queued", "running", "stopping")
STARTUP_TIMEOUT_SECONDS = 20  # The time within which a new worker must acquire its job lock.


@dataclass(frozen=True)
class Job:
    """A handle to the run in `directory`. Any process can create one."""

    directory: Path

    def get_status(self) -> Status:
        """Derives the status from the run's files and locks."""
        if (self.directory / checkpoint.MANIFEST_FILE).exists():
            return "finished"
        if is_locked(progress.get_lock_path(self.directory)):
            return "stopping" if progress.get_stop_path(self.directory).exists() else "running"
        if self._get_queue_position() is not None:
            if progress.get_stop_path(self.directory).exists():
                return "stopping"
            return "queued" if self._is_blocked() else "running"
        return "failed" if self._get_path("ticket").exists() or self._get_path("error.txt").exists() else "stopped"

    def get_error_message(self) -> str:
        """Returns the cause of a failed job."""
        error_path = self._get_path("error.txt")
        if error_path.exists():
            return error_path.read_text(encoding="utf-8")
        if not self._get_path("started").exists():
            return f"The training process could not start: {read_last_log_line(self.log_path)}"
        return "The training process was killed, possibly because memory ran out or the machine shut down."

    def read_seen_classes(self) -> list[str]:
        """Returns the names of the seen classes. If the run's data snapshot is missing or damaged, it is rebuilt."""
        if self.get_status() == "finished":
            return checkpoint.load_manifest(self.directory).classes
        if snapshot := read_snapshot(self.directory):
            return snapshot["seen"]
        from gcm.data.loading import load_dataset

        config = checkpoint.load_config(self.directory)
        dataset = load_dataset(config.data_spec)
        check_snapshot(self.directory, dataset, config.dataset)
        return dataset.classes

    def read_target_classes(self) -> list[str]:
        """Returns a name for each attribute vector. Until a zero-shot run finishes, its unseen classes are numbered."""
        if self.get_status() == "finished":
            manifest = checkpoint.load_manifest(self.directory)
            return (manifest.classes + manifest.unseen_classes)[: len(manifest.attributes)]
        seen_classes = self.read_seen_classes()
        unseen_class_count = len((read_snapshot(self.directory) or {}).get("attributes", ())) - len(seen_classes)
        return seen_classes + [f"unseen {index + 1}" for index in range(unseen_class_count)]

    @property
    def log_path(self) -> Path:
        return self._get_path("log.txt")

    def submit(self, device: str = "auto") -> None:
        """Starts or resumes the run, after those that were submitted earlier."""
        if self.directory.exists() and self.get_status() in ("stopped", "failed"):
            self.log_path.parent.mkdir(exist_ok=True)
            for stale_path in (
                self._get_path("error.txt"),
                self._get_path("started"),
                progress.get_stop_path(self.directory),
            ):
                stale_path.unlink(missing_ok=True)
            self._get_path("ticket").write_bytes(b"")
            thread_count = read_thread_limit() or max(1, get_cpu_count() // 2)  # The app needs the other half.
            start_worker(
                "gcm.training.jobs", str(self.directory), device, log_path=self.log_path, thread_count=thread_count
            )

    def stop(self) -> None:
        """Asks an active job to save its state and exit, and returns immediately."""
        if self.get_status() in ACTIVE_STATUSES:
            progress.get_stop_path(self.directory).touch()

    def delete(self) -> None:
        """Deletes the run, and its cached and stored data unless another run uses it. The job must not be active."""
        if self.get_status() in ACTIVE_STATUSES:
            raise GcmError(f"Stop the run '{self.directory.name}' before deleting it.")
        other_jobs = [job for job in list_jobs() if not job.directory.samefile(self.directory)]
        in_use = {directory for job in other_jobs for directory in job._list_cache_directories()}
        delete_cache_directories(self._list_cache_directories() - in_use)
        datasets = self._list_datasets()
        shutil.rmtree(self.directory)
        for dataset in datasets:
            delete_unused_stored_data(dataset)

    def run_worker(self, device: str) -> None:
        """Runs in the worker process: waits for earlier jobs, and then resumes the run on `device`."""
        with FileLock(self._get_path("job.lock"), timeout=2):
            self._get_path("started").touch()
            try:
                while self._is_blocked() and not progress.get_stop_path(self.directory).exists():
                    time.sleep(0.5)
                if not progress.get_stop_path(self.directory).exists():
                    self._train(device)
            except Exception as error:
                message = str(error) if isinstance(error, GcmError) else f"{type(error).__name__}: {error}"
                self._get_path("error.txt").write_text(message, encoding="utf-8")
                raise
            finally:
                progress.get_stop_path(self.directory).unlink(missing_ok=True)
                self._get_path("ticket").unlink(missing_ok=True)

    def _train(self, device: str) -> None:
        from gcm.engine.loop import TrainingInterrupted
        from gcm.training.run import resume_training

        with suppress(TrainingInterrupted):
            resume_training(self.directory, device)

    def _list_datasets(self) -> set[str]:
        """Returns the present location of the run's data set, and the one from which it was relocated."""
        datasets = set()
        with suppress(GcmError, OSError):
            datasets.add(checkpoint.load_config(self.directory).dataset)
            if not checkpoint.is_imported(self.directory):
                datasets.add(checkpoint.read_document(self.directory, checkpoint.CONFIG_FILE)["config"]["dataset"])
        return datasets

    def _list_cache_directories(self) -> set[Path]:
        """Returns the cache directories of the run's data set and model. A damaged or unfinished run has fewer."""
        directories = set(map(get_dataset_cache_directory, self._list_datasets()))
        with suppress(OSError):
            directories.add(get_model_cache_directory(self.directory / checkpoint.MANIFEST_FILE))
        return directories

    def _get_path(self, name: str) -> Path:
        return self.directory / progress.STATE_DIRECTORY / name

    def _get_queue_position(self) -> tuple[float, Path] | None:
        """Returns the job's sort key in the queue, or None if it has no live worker."""
        try:
            submit_time = self._get_path("ticket").stat().st_mtime
        except FileNotFoundError:
            return None
        is_starting = not self._get_path("started").exists() and time.time() - submit_time < STARTUP_TIMEOUT_SECONDS
        return (submit_time, self.directory) if is_starting or is_locked(self._get_path("job.lock")) else None

    def _is_blocked(self) -> bool:
        position = self._get_queue_position()
        other_jobs = [job for job in list_jobs() if job != self]
        # A run that was started from a terminal holds its lock without a ticket.
        if any(is_locked(progress.get_lock_path(job.directory)) for job in other_jobs):
            return True
        return position is not None and any(
            (other_position := job._get_queue_position()) is not None and other_position < position
            for job in other_jobs
        )


def list_jobs() -> list[Job]:
    """Returns a job for every run in GCM_HOME, newest first."""
    config_paths = sorted(
        get_runs_directory().glob(f"*/{checkpoint.CONFIG_FILE}"), key=lambda path: path.stat().st_mtime, reverse=True
    )
    return [Job(path.parent) for path in config_paths]


def find_active_job(config: Config) -> Job | None:
    """Returns the queued or running job with `config`, if there is one."""
    for job in list_jobs():
        with suppress(GcmError):  # A damaged run has no settings to compare.
            if job.get_status() in ("queued", "running") and checkpoint.load_config(job.directory) == config:
                return job
    return None


if __name__ == "__main__":
    with suppress(Timeout):  # If the run was submitted twice, another worker holds the job lock.
        Job(Path(sys.argv[1])).run_worker(sys.argv[2])
