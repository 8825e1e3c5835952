"""Evaluates the bundled models' images as `gcm evaluate --pictures` does, and writes the table of docs/pictures.md.

python -m benchmarks.image_quality
"""

from typing import Any

import gcm
from benchmarks.results import format_markdown_table, write_section
from gcm.evaluation.comparison_text import format_interval
from gcm.evaluation.image_quality import evaluate_images

# For each model: the number of source images, and the evaluator's backbone.
EVALUATIONS = {"mnist": (500, ""), "cifar10": (200, "facebook/dinov2-small")}
# For each metric: its title and its scale.
METRICS = {
    "judge_accuracy": ("The evaluator's accuracy on real images", 100),
    "effectiveness": ("Effectiveness: swaps that the evaluator classifies as their target", 100),
    "weakest_target": ("The same, for the weakest target", 100),
    "effectiveness_unseen_nearest": ("The same, for an unseen source's swap to its nearest class", 100),
    "diversity": ("Diversity: the spread of a target's swaps in the evaluator's features; real images have 1", 1),
    "own_class_nearest": ("Seen sources whose own-class image is the nearest of the six, in those features", 100),
    "keeps_source": ("Other test images that are farther from a swap than its source is, in pixels", 100),
    "composition": ("Composition: mean absolute error of the own-class image, from 0 to 255", 1),
    "reversibility": ("Reversibility: the same error after a swap and a swap back", 1),
    "realism": ("Realism: Fréchet distance to real images in those features; the columns are not comparable", 1),
}
DECIMALS = {"diversity": 3, "realism": 2}


def build_column(model_name: str, source_count: int, backbone_name: str) -> dict[str, str]:
    """Returns the formatted value of each of `METRICS`."""
    model = gcm.load(model_name)
    quality: dict[str, Any] = dict(evaluate_images(model, model.load_dataset(), source_count, backbone_name))
    weakest_class = min(quality["effectiveness_by_target"], key=quality["effectiveness_by_target"].get)
    quality["weakest_target"] = quality["effectiveness_by_target"][weakest_class]
    quality["intervals"]["weakest_target"] = quality["intervals"][f"effectiveness_by_target.{weakest_class}"]
    cells = {
        metric: format_interval(quality[metric], quality["intervals"][metric], scale, DECIMALS.get(metric, 1))
        for metric, (_, scale) in METRICS.items()
    }
    cells["weakest_target"] += f" for class {weakest_class}"
    return cells


def main() -> None:
    columns = {f"`{name}`": build_column(name, *settings) for name, settings in EVALUATIONS.items()}
    rows = [[title, *(cells[metric] for cells in columns.values())] for metric, (title, _) in METRICS.items()]
    write_section("pictures.md", "image-quality", format_markdown_table(["measure", *columns], rows))


if __name__ == "__main__":
    main()
