"""Measures whether SVHN counterfactuals show the target digit in the source's colors, for docs/pictures.md.

python -m benchmarks.svhn_images    trains `--preset full` on split 1 of `svhn-subset`, or resumes it
"""

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.results import format_markdown_table, format_statistic, write_section
from benchmarks.runs import train_or_resume
from gcm.config.presets import build_config
from gcm.evaluation import bootstrap
from gcm.evaluation.comparison_text import format_estimate
from gcm.evaluation.evaluator import build_evaluator

SOURCE_COUNT = 500
CENTER_COLUMNS = slice(8, 24)  # The outer columns hold parts of the neighboring digits.
BACKGROUND_ROWS = [0, 1, -2, -1]


def extract_colors(image: np.ndarray) -> np.ndarray:
    """Returns the mean RGB values (2, 3) of the digit and of the background in uint8 `image` (32, 32, 3).

    k-means splits the pixels into two colors. The background is the more frequent one in the top and bottom rows.
    """
    center = image[:, CENTER_COLUMNS].astype(float)
    clusters = KMeans(2, random_state=0).fit(center.reshape(-1, 3))
    background_index = round(clusters.labels_.reshape(center.shape[:2])[BACKGROUND_ROWS].mean())
    return clusters.cluster_centers_[[1 - background_index, background_index]]


def format_mean(values: np.ndarray) -> str:
    """Returns the mean of `values` (sources,) in percent, with its bootstrap interval."""
    return format_statistic(bootstrap.build_mean_statistic(values), np.zeros(len(values)))


def main() -> None:
    model = train_or_resume("svhn-images", build_config("svhn-subset"))
    dataset = model.load_dataset()
    sources = dataset.test[:SOURCE_COUNT]
    evaluator, _ = build_evaluator(dataset, SOURCE_COUNT, model.device)
    class_count = len(model.seen_classes)
    targets = (sources.labels + np.random.default_rng(0).integers(1, class_count, SOURCE_COUNT)) % class_count
    evidence = model.compute_outputs(sources.inputs)
    rows = []
    source_colors = np.stack([extract_colors(image) for image in sources.inputs])
    for title, prior in (("z abducted from the source", False), ("z sampled from the prior (control)", True)):
        swaps = model.render_counterfactuals(evidence, model.networks.attributes, prior)[range(SOURCE_COUNT), targets]
        errors = np.abs(np.stack([extract_colors(image) for image in swaps]) - source_colors).mean(2) / 255
        is_target = evaluator.classify_images(swaps)[1] == targets
        rows.append([title, *map(format_mean, (is_target, *errors.T))])
    header = ["swaps with", "classified as the target", "error in the digit's color", "error in the background's color"]
    accuracy = format_mean(evaluator.classify_images(sources.inputs)[1] == sources.labels)
    intervals = model.manifest.report["intervals"]["auroc"]
    write_section(
        "pictures.md",
        "svhn",
        f"{format_markdown_table(header, rows)}\n\nThe evaluator's accuracy on the sources is {accuracy}. "
        f"This run's gate has an AUROC of {format_estimate(intervals['counterfactual'])}, and the nearest class mean "
        f"{format_estimate(intervals['class_mean'])}.",
    )


if __name__ == "__main__":
    main()
