"""Times inference through the library and the command line, on synthetic images."""

from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

import gcm
from benchmarks.timing import (
    TableRow,
    format_durations,
    generate_synthetic_images,
    measure_durations,
    monitor_memory,
    repeat_command,
)
from gcm.analysis.gate_saliency import compute_gate_saliency
from gcm.analysis.saliency import compute_saliency
from gcm.data.images import to_pil_image
from gcm.data.loading import load_bundled_inputs
from gcm.data.task import Task

HEADER = ["library and command line", "base size", "ten times as many", "peak memory"]


def _time_at_two_sizes(title: str, function: Callable[[int], object], base_count: int, repeats: int = 5) -> TableRow:
    function(base_count)
    with monitor_memory() as memory:
        base_durations = measure_durations(lambda: function(base_count), repeats)
        scaled_durations = measure_durations(lambda: function(10 * base_count))
    return [title, format_durations(base_durations), format_durations(scaled_durations), memory.formatted_peak]


def _time_model(name: str, temporary_directory: Path) -> Iterator[TableRow]:
    model = gcm.load(name)
    images = generate_synthetic_images(2000, model.preprocessor.shape)
    if model.config.kind == "digits":  # A digit model refuses an image without a digit.
        images = list(islice(cycle(map(to_pil_image, load_bundled_inputs(model.config.data_spec))), len(images)))
    preprocessed = model.preprocess(images)
    base_count = 20 if model.task is Task.ZERO_SHOT else 200
    yield _time_at_two_sizes("one verdict", lambda count: model.predict(images[:count]), 1, 50)
    yield _time_at_two_sizes(f"{base_count} verdicts", lambda count: model.predict(images[:count]), base_count)
    if name == "cifar10":
        yield _time_at_two_sizes(
            "200, the classifier alone", lambda count: model.compute_outputs(preprocessed[:count]).logits, 200
        )
        float32_model = gcm.load(name, precision="float32")
        yield _time_at_two_sizes(
            "all counterfactuals of one, float32", lambda count: float32_model.counterfactuals(images[:count]), 1
        )
    yield _time_at_two_sizes("all counterfactuals of one", lambda count: model.counterfactuals(images[:count]), 1)
    yield _time_at_two_sizes(
        "7 Grad-CAM maps", lambda count: compute_saliency(model, preprocessed[:count], [0] * count), 7
    )
    yield _time_at_two_sizes("one gate heatmap", lambda count: compute_gate_saliency(model, preprocessed[:count]), 1)
    if model.task is Task.ZERO_SHOT:
        return

    photo_paths = {size: temporary_directory / f"{size}.jpg" for size in (5, 50)}
    for megapixels, path in photo_paths.items():
        images[0].resize((round((megapixels * 1e6) ** 0.5),) * 2).convert("RGB").save(path)
    yield _time_at_two_sizes("a verdict on a 5-megapixel JPEG", lambda size: model.predict(photo_paths[size]), 5)
    for count in (200, 2000):
        (directory := temporary_directory / f"{name}-{count}").mkdir()
        for index, image in enumerate(images[:count]):
            image.save(directory / f"{index}.png")
    base_durations, _ = repeat_command("predict", name, temporary_directory / f"{name}-200")
    scaled_durations, memory = repeat_command("predict", name, temporary_directory / f"{name}-2000")
    yield ["`gcm predict`, 200 files", format_durations(base_durations), format_durations(scaled_durations), memory]
    durations, memory = repeat_command("explain", name, photo_paths[5], "--out", temporary_directory / "figure.png")
    yield ["`gcm explain`", format_durations(durations), "", memory]


def run_benchmark(temporary_directory: Path) -> Iterator[TableRow]:
    yield ["`gcm --help`", format_durations(repeat_command("--help")[0]), "", ""]
    for name in ("mnist", "cifar10", "colored-digits"):
        yield from ([f"`{name}`: {title}", *cells] for title, *cells in _time_model(name, temporary_directory))
