"""Embeddings of real samples, counterfactuals and prior-z samples, before their projection to two dimensions."""

from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gcm import checkpoint
from gcm.data.dataset import Samples
from gcm.evaluation.faithfulness import find_faithful
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.models.components import ModelComponents
from gcm.utils.tensors import map_batches, save_tensors

REAL_SEEN_LAYER, REAL_UNSEEN_LAYER, COUNTERFACTUAL_LAYER, PRIOR_LAYER = range(4)
MAPS_DIRECTORY = "maps"  # In a run.
EMBEDDINGS_STEM = "embeddings"
MAX_REAL_SAMPLES = 1000
MAX_SOURCES = 50  # The number of real samples whose counterfactuals are included.


class EmbeddingSpace(StrEnum):
    """The values are part of stored file names and tensor keys."""

    FEATURES = auto()
    Z = auto()
    Y = auto()


@torch.no_grad()
def embed(networks: ModelComponents, x: Tensor, space: EmbeddingSpace) -> Tensor:
    """Returns the vectors (samples, dimensions) in `space` of `x`, a batch of real or generated GCM inputs."""
    if space == EmbeddingSpace.FEATURES:
        return networks.to_embeddings(x)
    if space == EmbeddingSpace.Z:
        return networks.gcm.encode(x).mean
    return networks.gcm.infer_class_attribute(x, networks.classifier)


def _generate_displayed_classes(explanation: Explanation, z: Tensor) -> Tensor:
    attributes = explanation.networks.to_attribute_tensor(explanation.get_attributes(*explanation.displayed_classes))
    return explanation.evidence.generate(z, attributes)[0]


def embed_explanation(explanation: Explanation, space: EmbeddingSpace, prior: bool = False) -> np.ndarray:
    """Returns the vectors (1 + displayed classes, dimensions) of the sample and of its counterfactuals.

    With `prior`, the classes are generated from the sample's prior z instead of its abducted z.
    """
    evidence = explanation.evidence
    generated = _generate_displayed_classes(explanation, evidence.prior_z if prior else evidence.z)
    return embed(evidence.networks, torch.cat([evidence.x, generated]), space).cpu().numpy()


@dataclass(frozen=True)
class EmbeddingSet:
    """Parallel arrays with one entry per real or generated sample. The real samples come first."""

    sample_indices: np.ndarray  # Into the test set. A generated entry has the index of its source.
    layers: np.ndarray
    targets: np.ndarray  # The index of the target class, or -1 for a real sample.
    vectors: dict[EmbeddingSpace, np.ndarray]

    @classmethod
    def from_inputs(cls, model: Recognizer, inputs: np.ndarray, indices: np.ndarray, scores: Scores) -> "EmbeddingSet":
        """Embeds `inputs`, and the counterfactuals and prior-z samples of the first `MAX_SOURCES` of them.

        `indices` (samples,) locates each of the preprocessed `inputs` in `scores`.
        """
        sources = [model.explain_preprocessed(sample) for sample in inputs[:MAX_SOURCES]]
        counterfactuals = [_generate_displayed_classes(source, source.evidence.z) for source in sources]
        prior_samples = [_generate_displayed_classes(source, source.evidence.prior_z) for source in sources]
        x = torch.cat([Evidence.from_dataset(model.networks, inputs).x, *counterfactuals, *prior_samples])
        source_indices = np.repeat(indices[:MAX_SOURCES], len(counterfactuals[0]))
        targets = [model.classes.index(name) for source in sources for name in source.displayed_classes]
        return cls(
            sample_indices=np.concatenate([indices, source_indices, source_indices]),
            layers=np.concatenate(
                [
                    np.where(scores.is_seen[indices], REAL_SEEN_LAYER, REAL_UNSEEN_LAYER),
                    np.repeat([COUNTERFACTUAL_LAYER, PRIOR_LAYER], len(source_indices)),
                ]
            ),
            targets=np.concatenate([np.full(len(indices), -1), targets, targets]),
            vectors={
                space: map_batches(partial(embed, model.networks, space=space), x).cpu().numpy()
                for space in EmbeddingSpace
            },
        )

    @property
    def is_real(self) -> np.ndarray:
        return self.targets < 0

    def find_swaps(self, test_labels: np.ndarray) -> np.ndarray:
        """Returns the mask of counterfactuals whose target is not their source's class, and has a real entry.

        `test_labels` is indexed by `sample_indices`.
        """
        labels = test_labels[self.sample_indices]
        has_real_target = np.isin(self.targets, labels[self.is_real])
        return (self.layers == COUNTERFACTUAL_LAYER) & (self.targets != labels) & has_real_target

    def find_unfaithful(self, test_labels: np.ndarray, class_count: int) -> np.ndarray:
        """Returns the mask of swaps whose nearest real entry, of the model's `class_count` classes, is off target."""
        labels = test_labels[self.sample_indices]
        is_reference = self.is_real & (labels < class_count)
        embeddings = self.vectors[EmbeddingSpace.FEATURES]
        arrays = (embeddings, self.targets, embeddings[is_reference], labels[is_reference])
        return self.find_swaps(test_labels) & ~find_faithful(*map(torch.from_numpy, arrays)).numpy()

    def find_neighbors(
        self, vectors: np.ndarray, space: EmbeddingSpace, count: int, real_only: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices and distances, both (vectors, count), of the nearest entries in `space`."""
        candidates = self.vectors[space][self.is_real] if real_only else self.vectors[space]
        distances, indices = torch.cdist(torch.from_numpy(vectors), torch.from_numpy(candidates)).topk(
            min(count, len(candidates)), largest=False
        )
        return indices.numpy(), distances.numpy()

    def estimate_coordinates(
        self, vectors: np.ndarray, space: EmbeddingSpace, coordinates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the projected coordinates (vectors, 2) of `vectors`, and whether each matches a stored entry.

        A vector without a match gets the median `coordinates` of its five nearest neighbors. Unlike the mean, the
        median does not fall between two clusters.
        """
        indices, distances = self.find_neighbors(vectors, space, 5)
        max_quantization_error = np.abs(vectors).max(1) / 127 * vectors.shape[1] ** 0.5 / 2
        is_exact = distances[:, 0] <= max_quantization_error
        return np.where(is_exact[:, None], coordinates[indices[:, 0]], np.median(coordinates[indices], 1)), is_exact

    def save(self, path: Path) -> None:
        """Writes the set to `path`. Each vector is quantized to int8 with its own scale."""
        tensors = {
            name: torch.from_numpy(getattr(self, name)).int() for name in ("sample_indices", "layers", "targets")
        }
        for space, vectors in self.vectors.items():
            scales = torch.from_numpy(vectors).abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
            tensors |= {
                f"{space}.quantized": (torch.from_numpy(vectors) / scales).round().char(),
                f"{space}.scales": scales,
            }
        save_tensors(path, tensors)

    @classmethod
    def from_tensors(cls, tensors: dict[str, torch.Tensor]) -> "EmbeddingSet":
        """Builds the set from the content of a file that `save` wrote."""
        indices, layers, targets = (tensors[name].numpy() for name in ("sample_indices", "layers", "targets"))
        return cls(
            indices,
            layers,
            targets,
            {space: (tensors[f"{space}.quantized"] * tensors[f"{space}.scales"]).numpy() for space in EmbeddingSpace},
        )


def save_run_embeddings(model: Recognizer, test_samples: Samples, scores: Scores) -> None:
    """Stores the embeddings of the first `MAX_REAL_SAMPLES` test samples in the run, so that its maps need no data."""
    inputs = test_samples.inputs[:MAX_REAL_SAMPLES]
    embedding_set = EmbeddingSet.from_inputs(model, inputs, np.arange(len(inputs)), scores)
    embedding_set.save(checkpoint.get_tensor_path(model.directory / MAPS_DIRECTORY, EMBEDDINGS_STEM))
