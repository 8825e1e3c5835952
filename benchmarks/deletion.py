"""The deletion check of the gate's heatmaps: python -m benchmarks.deletion [--validation] [--samples N]

Masks the hottest pixels of rejected images, and compares the change in the gate's score with that of control masks
of the same area. A full run on the test split writes the tables of docs/heatmaps.md. Any other run only prints them.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

import gcm
from benchmarks.results import format_markdown_table, write_section
from gcm.analysis.gate_saliency import compute_gate_saliency, compute_gate_scores
from gcm.analysis.masking import Fill, apply_masks, fill_with_median, find_hottest
from gcm.analysis.saliency import SaliencyMethod, compute_saliency
from gcm.data.loading import load_test_split
from gcm.data.readers.hub_parquet import read_hub_parquet
from gcm.data.sources import Source
from gcm.evaluation.bootstrap import compute_estimates
from gcm.evaluation.schema import Estimate
from gcm.inference.recognizer import Recognizer

MODEL_NAMES = ("mnist", "cifar10")
SAMPLE_COUNT = 200
AREA_FRACTIONS = (0.05, 0.1, 0.2)
MAIN_AREA_FRACTION = 0.1
RANDOM_DRAW_COUNT = 5
BLUR_SIGMA_FRACTION = 1 / 8  # Of the image's height.
GATE_MASK = "gate heatmap"


def fill_with_blur(images: Tensor) -> Tensor:
    sigma = BLUR_SIGMA_FRACTION * images.shape[2]
    return torch.from_numpy(gaussian_filter(images.numpy(), (0, 0, sigma, sigma), mode="nearest"))


# The gate's heatmap is computed with the median fill, which favors it. No heatmap is computed with the blur.
FILLS: dict[str, Fill] = {"median": fill_with_median, "blur": fill_with_blur}


def load_validation_inputs(model: Recognizer) -> np.ndarray:
    """Returns the images of the model's unseen classes in the data set's training file, which the model never saw."""
    assert model.config.benchmark is not None
    source = model.config.benchmark.source
    assert isinstance(source, Source)
    samples, class_names = read_hub_parquet(source.get_path("train"), source.image_column, source.label_column)
    return samples[~np.isin(np.array(class_names)[samples.labels], model.classes)].sort_by_hash().inputs


def select_rejected(model: Recognizer, inputs: np.ndarray, count: int) -> np.ndarray:
    """Returns the first `count` of `inputs` that the gate rejects."""
    rejected = inputs[:0]
    for start in range(0, len(inputs), count):
        batch = inputs[start : start + count]
        rejected = np.concatenate([rejected, batch[compute_gate_scores(model, batch) > model.threshold]])
        if len(rejected) >= count:
            return rejected[:count]
    raise SystemExit(f"--samples is {count}, but the gate rejects only {len(rejected)} images.")


def compute_map_draws(model: Recognizer, inputs: np.ndarray) -> dict[str, list[np.ndarray]]:
    """Returns the maps (images, height, width) that define each kind of mask. A random kind has several draws."""
    generator = np.random.default_rng(0)
    gate_maps = compute_gate_saliency(model, inputs)
    targets = model.compute_outputs(inputs).logits.argmax(1).tolist()
    draws = range(1, RANDOM_DRAW_COUNT + 1)
    return {
        GATE_MASK: [gate_maps],
        "random position": [
            np.stack([np.roll(values, generator.integers(values.shape), (0, 1)) for values in gate_maps]) for _ in draws
        ],
        "another image's": [np.roll(gate_maps, offset, 0) for offset in draws],
        "class Grad-CAM": [compute_saliency(model, inputs, targets)],
        "class occlusion": [compute_saliency(model, inputs, targets, SaliencyMethod.OCCLUSION)],
    }


def estimate_means(values: dict[str, np.ndarray]) -> dict[str, Estimate]:
    """Returns the mean of each array (draws, images), with a paired interval of its difference from the gate's."""
    image_count = values[GATE_MASK].shape[1]
    statistics = {name: partial(np.inner, array.mean(0) / image_count) for name, array in values.items()}
    return compute_estimates(statistics, GATE_MASK, np.zeros(image_count, int))


def format_lead(estimates: dict[str, Estimate], name: str) -> str:
    """Returns by how much the gate's mask exceeds the mask `name`, with the 95% interval."""
    if name == GATE_MASK:
        return ""
    lower, upper = estimates[name]["difference_interval"]
    return f"{estimates[GATE_MASK]['value'] - estimates[name]['value']:+.3f} [{-upper:+.3f}, {-lower:+.3f}]"


def iter_masked_scores(model: Recognizer, inputs: np.ndarray) -> Iterator[tuple[str, float, dict[str, np.ndarray]]]:
    """Yields each fill and area, with the scores (draws, images) of the masked `inputs` for each kind of mask."""
    map_draws = compute_map_draws(model, inputs)
    for fill_name, fraction in product(FILLS, AREA_FRACTIONS):
        scores = {}
        for name, draws in map_draws.items():
            masked_inputs = (apply_masks(inputs, find_hottest(maps, fraction), FILLS[fill_name]) for maps in draws)
            scores[name] = np.stack([compute_gate_scores(model, masked) for masked in masked_inputs])
        yield fill_name, fraction, scores


def build_tables(is_validation: bool, sample_count: int) -> dict[str, str]:
    """Returns the Markdown tables by the name of their section."""
    main_rows = []
    area_rows = []
    for model_name in MODEL_NAMES:
        model = gcm.load(model_name)
        inputs = load_validation_inputs(model) if is_validation else load_test_split(model.config.data_spec).inputs
        inputs = select_rejected(model, inputs, sample_count)
        original_scores = compute_gate_scores(model, inputs)
        for fill_name, fraction, scores in iter_masked_scores(model, inputs):
            signed = estimate_means({name: original_scores - values for name, values in scores.items()})
            absolute = estimate_means({name: np.abs(original_scores - values) for name, values in scores.items()})
            labels = [f"`{model_name}`", fill_name]
            controls = list(scores)[1:]
            area_rows.append([*labels, f"{fraction:.0%}", *(format_lead(signed, name) for name in controls)])
            main_rows += [
                [
                    *labels,
                    name,
                    f"{signed[name]['value']:+.3f}",
                    format_lead(signed, name),
                    f"{absolute[name]['value']:.3f}",
                    format_lead(absolute, name),
                    f"{np.mean(values <= model.threshold):.0%}",
                ]
                for name, values in scores.items()
                if fraction == MAIN_AREA_FRACTION
            ]
    main_header = ["model", "fill", "mask", "decrease", "gate's lead", "absolute change", "gate's lead", "accepted"]
    return {
        "deletion": format_markdown_table(main_header, main_rows),
        "deletion-areas": format_markdown_table(["model", "fill", "area", *controls], area_rows),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="Use training images of the unseen classes.")
    parser.add_argument("--samples", type=int, default=SAMPLE_COUNT, help="The number of rejected images per model.")
    arguments = parser.parse_args()
    if arguments.samples <= RANDOM_DRAW_COUNT:
        parser.error(f"--samples must be greater than {RANDOM_DRAW_COUNT}, not {arguments.samples}.")
    for section, table in build_tables(arguments.validation, arguments.samples).items():
        print(table, end="\n\n")
        if not arguments.validation and arguments.samples == SAMPLE_COUNT:
            write_section("heatmaps.md", section, table)
