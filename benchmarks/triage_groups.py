"""Measures whether a new class becomes one group on the Triage page, and writes its table in docs/triage.md.

python -m benchmarks.triage_groups

It needs the data sets mnist, cifar10 and flo. The grouping's constants were chosen on MNIST and on the flower species
with an even index, so this uses those with an odd index.
"""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import gcm
from benchmarks.results import format_markdown_table, write_section
from gcm.analysis.benchmark_results import format_mean_and_std
from gcm.analysis.triage.grouping import UNGROUPED, group_embeddings
from gcm.data.dataset import Samples
from gcm.data.loading import DataSpec, load_dataset, load_test_split
from gcm.inference.recognizer import Recognizer

NEW_CLASS_COUNTS = (1, 2, 3, 4)
BATCHES_PER_COUNT = 10  # For each model.
FLOWER_SEEN_CLASS_COUNTS = (4, 6, 8, 10, 12)  # One model is trained for each.
TRAINING_SAMPLES_PER_CLASS = 30
SEEN_SAMPLES_PER_BATCH = 100
NEW_CLASS_SIZE_RANGE = (10, 100)
SEEN_LABEL = -1


@dataclass(frozen=True)
class Pool:
    """Samples that a model was not trained on. Those of its seen classes have the label `SEEN_LABEL`."""

    embeddings: np.ndarray
    labels: np.ndarray
    is_rejected: np.ndarray

    @classmethod
    def from_samples(cls, model: Recognizer, samples: Samples, is_seen: np.ndarray) -> "Pool":
        embeddings = []
        is_rejected = []
        for evidence in model.compute_outputs(samples.inputs).iter_chunks():
            is_rejected += [prediction.verdict == "unseen" for prediction in model.predict_from_outputs(evidence)]
            embeddings.append(evidence.embeddings.cpu().numpy())
        return cls(np.concatenate(embeddings), np.where(is_seen, SEEN_LABEL, samples.labels), np.array(is_rejected))


def build_flower_pools(rng: np.random.Generator) -> Iterator[Pool]:
    dataset = load_dataset(DataSpec("flo"))
    parts = (dataset.train, dataset.validation, dataset.test)
    samples = Samples(np.concatenate([part.inputs for part in parts]), np.concatenate([part.labels for part in parts]))
    samples = samples[samples.labels % 2 == 1].sort_by_hash()
    for seen_class_count in FLOWER_SEEN_CLASS_COUNTS:
        seen_labels = rng.choice(np.unique(samples.labels), seen_class_count, replace=False)
        training_indices = np.concatenate(
            [np.flatnonzero(samples.labels == label)[:TRAINING_SAMPLES_PER_CLASS] for label in seen_labels]
        )
        model = gcm.train(samples.inputs[training_indices], samples.labels[training_indices])
        others = samples[np.setdiff1d(np.arange(len(samples)), training_indices)]
        yield Pool.from_samples(model, others, np.isin(others.labels, seen_labels))


def build_bundled_pool(name: str) -> Pool:
    model = gcm.load(name)
    samples = load_test_split(model.config.data_spec)[:2000]
    return Pool.from_samples(model, samples, samples.labels < len(model.seen_classes))


def evaluate_batch(pool: Pool, new_class_count: int, rng: np.random.Generator) -> tuple[float, bool]:
    """Returns the mean F1 of each new class's best group, and whether as many groups consist mostly of new classes."""
    new_labels = rng.choice(np.setdiff1d(pool.labels, [SEEN_LABEL]), new_class_count, replace=False)
    sizes = {label: rng.integers(*NEW_CLASS_SIZE_RANGE, endpoint=True) for label in new_labels}
    indices = np.concatenate(
        [
            rng.permutation(np.flatnonzero(pool.labels == label))[:size]
            for label, size in (sizes | {SEEN_LABEL: SEEN_SAMPLES_PER_BATCH}).items()
        ]
    )
    indices = indices[pool.is_rejected[indices]]
    labels = pool.labels[indices]
    numbers = group_embeddings(pool.embeddings[indices])
    groups = [labels[numbers == number] for number in np.setdiff1d(numbers, [UNGROUPED])]
    f1_scores = [
        max((2 * np.sum(group == label) / (len(group) + np.sum(labels == label)) for group in groups), default=0)
        for label in new_labels
    ]
    return float(np.mean(f1_scores)), sum(np.mean(group != SEEN_LABEL) > 0.5 for group in groups) == new_class_count


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["GCM_HOME"] = home_directory
        pools_by_title = {
            "flowers, DINOv2 features": list(build_flower_pools(rng)),
            "`mnist`": [build_bundled_pool("mnist")],
            "`cifar10`": [build_bundled_pool("cifar10")],
        }
    rows = []
    for title, pools in pools_by_title.items():
        cells = []
        for count in NEW_CLASS_COUNTS:
            outcomes = [evaluate_batch(pool, count, rng) for pool in pools for _ in range(BATCHES_PER_COUNT)]
            f1_scores, is_exact = np.transpose(outcomes)
            cells.append(f"{format_mean_and_std(f1_scores)}; {is_exact.sum():.0f} of {len(outcomes)}")
        rows.append([title, *cells])
    header = ["model", *(f"{count} new" for count in NEW_CLASS_COUNTS)]
    print(table := format_markdown_table(header, rows))
    write_section("triage.md", "groups", table)


if __name__ == "__main__":
    main()
