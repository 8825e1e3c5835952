"""Reverts one departure from the paper at a time on the bundled models, and writes the table of docs/method.md.

python -m benchmarks.departures
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import torch
from torch import Tensor

import gcm
from benchmarks.results import format_markdown_table, format_statistic, write_section
from gcm import counterfactual
from gcm.engine.loop import derive_seed, train_stage
from gcm.evaluation import bootstrap
from gcm.evaluation.faithfulness import compute_posterior
from gcm.evidence import Evidence
from gcm.gates.counterfactual import score_distances
from gcm.models.components import ModelComponents
from gcm.training.stages import StageContext, build_stage

TEST_IMAGE_COUNT = 4000


class Ablation:
    """Evaluates variants of one bundled model. Each method returns an AUROC on the test images, with its interval."""

    def __init__(self, model_name: str) -> None:
        self.model = gcm.load(model_name)
        dataset = self.model.load_dataset()
        test = dataset.test[:TEST_IMAGE_COUNT]
        self.train = dataset.train
        self.train_features = Evidence.from_dataset(self.model.networks, self.train.inputs).features
        self.test = Evidence.from_dataset(self.model.networks, test.inputs)
        self.is_seen = test.labels < len(self.model.seen_classes)

    def evaluate_scores(self, scores: Tensor) -> str:
        return format_statistic(bootstrap.build_auroc_statistic(scores.cpu().numpy(), self.is_seen), self.is_seen)

    def evaluate_distances(self, distances: Tensor) -> str:
        return self.evaluate_scores(score_distances(distances, self.model.networks))

    def evaluate_z(self, z: Tensor) -> str:
        return self.evaluate_distances(self.test.compute_distances(self.test.generate_embeddings(z)))

    def evaluate_retrained(self, **overrides: Any) -> str:
        """Trains a new GCM with `overrides` of the config, on the same classifier."""
        original = self.model.networks
        config = replace(self.model.config, **overrides)
        networks = ModelComponents(config, original.input_shape, original.attributes, original.seen_class_count)
        networks.classifier = original.classifier
        with tempfile.TemporaryDirectory() as state_directory:
            context = StageContext(networks, self.train, Path(state_directory))
            context.features = self.train_features
            torch.manual_seed(derive_seed(config.seed, config.gcm_name))
            stage = build_stage(config.gcm_name, context)
            callback = Mock(is_stop_requested=lambda: False)
            train_stage(stage, Path(state_directory) / "state", config.seed, self.model.precision, callback)
        test = Evidence(networks.requires_grad_(False), self.test.inputs, self.test.features)
        return self.evaluate_distances(test.counterfactual_distances)


def run_ablations(ablation: Ablation) -> Iterator[tuple[str, str]]:
    """Yields the title and the AUROC of each variant."""
    test = ablation.test
    posterior = compute_posterior(test)
    yield "the bundled model", ablation.evaluate_z(test.z)
    d_min = counterfactual.compute_d_min(test.counterfactual_distances)
    yield "d_min, not divided by the mean distance", ablation.evaluate_scores(d_min)
    yield "z not clipped", ablation.evaluate_z(posterior.mean)
    torch.manual_seed(0)
    yield "z sampled, and not clipped", ablation.evaluate_z(posterior.sample())
    if test.networks.gcm.generates_images:
        pixel_distances = counterfactual.compute_distances(test.x, test.generate(test.z))
        yield "distances in pixels", ablation.evaluate_distances(pixel_distances)
        added_losses = dict.fromkeys(("crispness", "perceptual", "swap", "closeness"), 0.0)
        yield "none of the four added losses", ablation.evaluate_retrained(**added_losses)
        return
    euclidean_distances = counterfactual.compute_distances(test.embeddings, test.counterfactual_embeddings)
    yield "Euclidean distance (`--surplus 1`)", ablation.evaluate_distances(euclidean_distances)
    yield "no power transform (`--power 1`)", ablation.evaluate_retrained(power=1.0)
    with patch("gcm.models.feature_transform.SHRINKAGE", 1e9):
        yield "no within-class whitening", ablation.evaluate_retrained()
    yield (
        "z not orthogonal to the class means (`--generator additive`)",
        ablation.evaluate_retrained(generator="additive"),
    )
    yield "the paper's generator (`--generator mlp`)", ablation.evaluate_retrained(generator="mlp")


def main() -> None:
    columns = [dict(run_ablations(Ablation(name))) for name in ("mnist", "cifar10")]
    rows = [[title, *(column.get(title, "") for column in columns)] for title in columns[0] | columns[1]]
    table = format_markdown_table(["variant", "`mnist` AUROC", "`cifar10` AUROC"], rows)
    write_section("method.md", "departures", table)


if __name__ == "__main__":
    main()
