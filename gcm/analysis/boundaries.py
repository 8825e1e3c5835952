"""Fig. 2 of the paper: the boundary between one seen and one unseen class, learned from generated unseen samples."""

from dataclasses import dataclass

import numpy as np
import torch

from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer
from gcm.synthetic import MAX_SAMPLES_PER_CLASS

MIN_SEEN_SAMPLES = 2  # One to fit and one to evaluate.
MAX_REAL_SAMPLES = 200  # Per class.


@dataclass(frozen=True)
class LinearBoundary:
    """A hyperplane with a unit `normal` (dimensions,), which points to the unseen side."""

    normal: np.ndarray
    offset: float

    @classmethod
    def fit(cls, seen: np.ndarray, unseen: np.ndarray) -> "LinearBoundary":
        """Fits the maximum-margin hyperplane between `seen` and `unseen`, both (samples, dimensions)."""
        from sklearn.svm import SVC

        samples = np.concatenate([seen, unseen]).astype(np.float64)
        # The penalty is relative to the samples' variance, so the result does not depend on the embedding's scale.
        penalty = 10 / max(samples.var(0).sum(), 1e-12)
        classifier = SVC(C=penalty, kernel="linear", class_weight="balanced")
        classifier.fit(samples, np.arange(len(samples)) >= len(seen))
        norm = max(float(np.linalg.norm(classifier.coef_[0])), 1e-12)
        return cls(classifier.coef_[0] / norm, float(classifier.intercept_[0] / norm))

    def compute_margins(self, vectors: np.ndarray) -> np.ndarray:
        """Returns the signed distance (samples,) of each of `vectors`. A positive value means unseen."""
        return vectors @ self.normal + self.offset


@dataclass(frozen=True)
class BoundaryPanel:
    """One boundary and the samples around it, in the plane of `project_onto_normals`. Points are (samples, 2)."""

    boundary: LinearBoundary
    fitted_seen_count: int  # The number of real samples that the boundary was fitted on.
    generated: np.ndarray  # The generated unseen samples that it was fitted on.
    seen: np.ndarray  # Real samples that it was not fitted on.
    unseen: np.ndarray

    @property
    def seen_accuracy(self) -> float:
        return float(np.mean(self.boundary.compute_margins(self.seen) <= 0))

    @property
    def unseen_accuracy(self) -> float:
        return float(np.mean(self.boundary.compute_margins(self.unseen) > 0))

    @property
    def position(self) -> float:
        """Where the boundary crosses the line from the real seen mean (0) to the real unseen mean (1)."""
        seen, unseen = (self.boundary.compute_margins(points).mean() for points in (self.seen, self.unseen))
        return float(seen / (seen - unseen))


def project_onto_normals(
    fitted_seen: np.ndarray, generated: dict[str, np.ndarray], seen: np.ndarray, unseen: np.ndarray
) -> dict[str, BoundaryPanel]:
    """Fits a boundary between `fitted_seen` and each of the two sets in `generated`, and projects everything to 2D.

    The arrays are (samples, dimensions). The plane contains both normals, so each boundary is exactly a line in it, and
    every point keeps its distance to both boundaries. `seen` and `unseen` affect neither the boundaries nor the plane.
    """
    boundaries = {name: LinearBoundary.fit(fitted_seen, samples) for name, samples in generated.items()}
    normals = np.stack([boundary.normal for boundary in boundaries.values()])
    basis = np.linalg.svd(normals, full_matrices=False).Vh.T  # The normals' bisector, and their difference.
    basis *= np.where(normals[0] @ basis < 0, -1, 1)
    return {
        name: BoundaryPanel(
            LinearBoundary(boundary.normal @ basis, boundary.offset),
            len(fitted_seen),
            *(vectors @ basis for vectors in (generated[name], seen, unseen)),
        )
        for name, boundary in boundaries.items()
    }


def find_nearest_seen_class(model: Recognizer, unseen_class: str) -> str:
    """Returns the seen class whose generated embedding at z = 0 is nearest to that of `unseen_class`."""
    evidence = model.compute_outputs(np.zeros((0, *model.preprocessor.shape), np.float32))
    (prototypes,) = evidence.generate_embeddings(torch.zeros(1, model.networks.gcm.z_size, device=model.device))
    distances = (prototypes[: len(model.seen_classes)] - prototypes[model.classes.index(unseen_class)]).norm(dim=1)
    return model.seen_classes[int(distances.argmin())]


def compare_boundaries(test_set: TestSetIndex, seen_class: str, unseen_class: str) -> dict[str, BoundaryPanel]:
    """Returns the panels "prior" and "counterfactual", named after the source of the generated samples' z.

    A run opens without its training data, so half of the available test samples of `seen_class` take its role, and the
    other half evaluate the boundaries. The counterfactuals' sources are seen samples outside that second half. No real
    sample of `unseen_class` is fitted on.
    """
    model = test_set.model
    if model.task is not Task.ZERO_SHOT:
        raise GcmError("An open-set model has no attributes for unseen classes, so it cannot generate their samples.")
    available = test_set.filter_available(test_set.find_indices())
    seen_indices, unseen_indices = (
        available[test_set.scores.labels[available] == model.classes.index(name)][:MAX_REAL_SAMPLES]
        for name in (seen_class, unseen_class)
    )
    if len(seen_indices) < MIN_SEEN_SAMPLES or not len(unseen_indices):
        raise GcmError(
            f"The boundaries need {MIN_SEEN_SAMPLES} test samples of '{seen_class}' and 1 of '{unseen_class}', but "
            f"{len(seen_indices)} and {len(unseen_indices)} are available."
        )
    fitted_indices, evaluated_indices = seen_indices[::2], seen_indices[1::2]
    candidates = test_set.filter_available(test_set.find_indices(SampleFilter.SEEN))
    source_indices = np.concatenate([fitted_indices, candidates[~np.isin(candidates, seen_indices)]])
    sources = test_set.compute_outputs(source_indices[:MAX_SAMPLES_PER_CLASS])
    target = model.networks.attributes[model.classes.index(unseen_class), None]
    generated = {
        name: sources.generate_embeddings(z, target)[:, 0].cpu().numpy()
        for name, z in (("prior", sources.prior_z), ("counterfactual", sources.z))
    }
    fitted_seen, seen, unseen = (
        test_set.compute_outputs(indices).embeddings.cpu().numpy()
        for indices in (fitted_indices, evaluated_indices, unseen_indices)
    )
    return project_onto_normals(fitted_seen, generated, seen, unseen)
