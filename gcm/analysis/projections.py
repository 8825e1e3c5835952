"""Two-dimensional projections of an `EmbeddingSet`, stored with a checkpoint or computed in a worker process.

Importing umap-learn takes tens of seconds, and two concurrent fits can abort a process, so the app does neither.
"""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open

import gcm
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.errors import GcmError
from gcm.evaluation.embeddings import EMBEDDINGS_STEM, MAPS_DIRECTORY, MAX_REAL_SAMPLES, EmbeddingSet, EmbeddingSpace
from gcm.utils.cache import get_model_cache_directory, get_writable_directory
from gcm.utils.processes import is_locked, start_worker
from gcm.utils.tensors import load_tensors, save_tensors


class ProjectionMethod(StrEnum):
    """The values are part of stored file names."""

    UMAP = "umap"
    TSNE = "t-sne"
    PCA = "pca"


ProjectionKey = tuple[ProjectionMethod, EmbeddingSpace]
# In the order of computation: the fastest method comes first.
PROJECTION_KEYS = [(method, space) for method in reversed(ProjectionMethod) for space in EmbeddingSpace]
SEED = 0
MIN_MANIFOLD_SAMPLES = 32  # With fewer vectors, PCA replaces UMAP and t-SNE.
WORKER_START_TIMEOUT_SECONDS = 60  # The time for a worker to import torch and acquire its lock.


def project_vectors(vectors: np.ndarray, method: ProjectionMethod) -> np.ndarray:
    """Returns the seeded projection (vectors, 2) of `vectors` (vectors, dimensions)."""
    if method == ProjectionMethod.PCA or len(vectors) < MIN_MANIFOLD_SAMPLES:
        from sklearn.decomposition import PCA

        return PCA(2, random_state=SEED).fit_transform(vectors)
    if method == ProjectionMethod.TSNE:
        from sklearn.manifold import TSNE

        return TSNE(2, max_iter=500, random_state=SEED).fit_transform(vectors)
    from umap import UMAP

    return UMAP(n_neighbors=20, min_dist=0.4, random_state=SEED, n_jobs=1, compatibility_layout=True).fit_transform(
        vectors
    )


def embed_test_set(test_set: TestSetIndex) -> EmbeddingSet:
    """Embeds the available test samples, the bundled ones first. Raises `GcmError` if there is none."""
    indices = test_set.filter_available(test_set.find_indices())[:MAX_REAL_SAMPLES]
    if not len(indices):
        raise GcmError("The run stores no embeddings, and none of its test samples is available.")
    inputs = np.concatenate([test_set.get_sample(index).inputs for index in indices])
    return EmbeddingSet.from_inputs(test_set.model, inputs, indices, test_set.scores)


@dataclass(frozen=True)
class ProjectionCache:
    """A run's embeddings and their projections. A file that the run does not store is computed into `directory`."""

    run_directory: Path
    directory: Path

    @classmethod
    def from_run(cls, run_directory: Path) -> "ProjectionCache":
        """Uses a `directory` in the cache, so that the run is never modified."""
        cached = cls(run_directory, get_model_cache_directory(run_directory / checkpoint.MANIFEST_FILE) / "maps-v3")
        if cached.completed_keys == PROJECTION_KEYS:
            return cached
        return cls(run_directory, get_writable_directory(cached.directory))

    @property
    def has_embeddings(self) -> bool:
        """Whether the embeddings can be loaded. If so, computing a projection needs no test sample."""
        return self._is_available(EMBEDDINGS_STEM)

    @property
    def completed_keys(self) -> list[ProjectionKey]:
        """The projections that can be loaded, together with the embeddings."""
        return [key for key in PROJECTION_KEYS if self._is_available(_get_stem(*key))] if self.has_embeddings else []

    @property
    def default_method(self) -> ProjectionMethod:
        """UMAP if the run stores it, and otherwise PCA, which is the first to be computed."""
        is_stored = self._is_stored(_get_stem(ProjectionMethod.UMAP, EmbeddingSpace.FEATURES))
        return ProjectionMethod.UMAP if is_stored else ProjectionMethod.PCA

    @property
    def log_path(self) -> Path:
        return self.directory / "log.txt"

    def load_embeddings(self) -> EmbeddingSet:
        return EmbeddingSet.from_tensors(self._load(EMBEDDINGS_STEM))

    def load_coordinates(self, method: ProjectionMethod, space: EmbeddingSpace) -> np.ndarray:
        """Returns the coordinates (entries, 2) of the entries of `load_embeddings`."""
        return self._load(_get_stem(method, space))["coordinates"].numpy()

    def is_worker_running(self) -> bool:
        """Returns whether a worker holds the lock, or was started too recently to have acquired it."""
        return is_locked(self.directory / "lock") or (
            self.log_path.exists() and time.time() - self.log_path.stat().st_mtime < WORKER_START_TIMEOUT_SECONDS
        )

    def start_background_worker(self) -> None:
        """Runs `compute_missing` in another process, unless a worker is already running."""
        if not self.is_worker_running():
            # The app's threads synchronize, so a worker that used every core would slow the app many times over.
            start_worker(
                "gcm.analysis.projections",
                str(self.run_directory),
                str(self.directory),
                log_path=self.log_path,
                thread_count=1,
            )

    def compute_missing(self, keys: Iterable[ProjectionKey] = PROJECTION_KEYS) -> None:
        """Computes and saves the embeddings and each projection of `keys` whose file is missing or damaged."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / "lock"):
            if not self.has_embeddings:
                for key in PROJECTION_KEYS:  # The new embeddings can be those of other samples.
                    self._get_cached_path(_get_stem(*key)).unlink(missing_ok=True)
                embed_test_set(TestSetIndex(gcm.load(self.run_directory))).save(self._get_cached_path(EMBEDDINGS_STEM))
            vectors = self.load_embeddings().vectors
            for method, space in keys:
                if not self._is_available(stem := _get_stem(method, space)):
                    coordinates = torch.from_numpy(project_vectors(vectors[space], method)).float()
                    save_tensors(self._get_cached_path(stem), {"coordinates": coordinates})

    def save_completed(self, output_directory: Path) -> list[Path]:
        """Writes the embeddings and the completed projections to `output_directory`, and returns their paths."""
        stems = [EMBEDDINGS_STEM, *(_get_stem(*key) for key in self.completed_keys)]
        paths = {stem: checkpoint.get_tensor_path(output_directory, stem) for stem in stems}
        for stem, path in paths.items():
            save_tensors(path, self._load(stem))
        return list(paths.values())

    def _is_stored(self, stem: str) -> bool:
        """Returns whether the run stores the file. A stored projection is valid only for the stored embeddings."""
        return all(
            _is_readable(checkpoint.locate_file(self.run_directory, f"{MAPS_DIRECTORY}/{name}.safetensors"))
            for name in {EMBEDDINGS_STEM, stem}
        )

    def _is_available(self, stem: str) -> bool:
        return self._is_stored(stem) or _is_readable(self._get_cached_path(stem))

    def _get_cached_path(self, stem: str) -> Path:
        return checkpoint.get_tensor_path(self.directory, stem)

    def _load(self, stem: str) -> dict[str, torch.Tensor]:
        """Files in the run have the run's format version. Those in the cache have the current one."""
        if not self._is_stored(stem):
            return load_tensors(self._get_cached_path(stem))
        with checkpoint.open_tensors(self.run_directory, f"{MAPS_DIRECTORY}/{stem}") as tensors:
            return tensors


def export_projections(run_directory: Path, output_directory: Path) -> list[Path]:
    """Writes a run's embeddings and projections to `output_directory`/maps, and returns the paths of the files.

    Missing embeddings and PCA projections are computed first. The slower projections are included only if they exist,
    because the recipient can compute them from the embeddings. Without embeddings or test samples, nothing is written.
    """
    projections = ProjectionCache.from_run(run_directory)
    if not projections.has_embeddings:
        test_set = TestSetIndex(gcm.load(run_directory))
        if not len(test_set.filter_available(test_set.find_indices())):
            return []
    pca_keys = [(ProjectionMethod.PCA, space) for space in EmbeddingSpace]
    if not set(pca_keys) <= set(projections.completed_keys):  # Otherwise, a worker's lock must not delay the export.
        projections.compute_missing(pca_keys)
    return projections.save_completed(output_directory / MAPS_DIRECTORY)


def _is_readable(path: Path) -> bool:
    """Reads only the file's header, which detects truncation because it states the size."""
    try:
        with safe_open(path, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False


def _get_stem(method: ProjectionMethod, space: EmbeddingSpace) -> str:
    return f"{method}-{space}"


if __name__ == "__main__":
    ProjectionCache(Path(sys.argv[1]), Path(sys.argv[2])).compute_missing()
