"""Assembles the demo: one HTML file with its style, script, data and images inline."""

import html
import json
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from gcm.analysis.testset_index import TestSetIndex
from gcm.export.demo_data import build_demo_data
from gcm.plotting import style

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
SCRIPT_FILES = ("model.js", "dom.js", "sample_view.js", "threshold_view.js", "main.js")  # In dependency order.


@dataclass(frozen=True)
class Demo:
    html: str
    contents: list[str]  # One sentence for each kind of content, for the person who is about to send the file.


def build_demo(test_set: TestSetIndex, include_images: bool = False) -> Demo:
    """Returns the demo of `test_set`'s model. The user's images are in it only with `include_images`."""
    data = build_demo_data(test_set, include_images)
    page = Template(_read_template("demo.html")).substitute(
        model_name=html.escape(test_set.model.directory.resolve().name),
        seen_color=style.SEEN_COLOR,
        unseen_color=style.UNSEEN_COLOR,
        style=_read_template("demo.css"),
        script="\n".join(map(_read_template, SCRIPT_FILES)),
        # Without "<", no class name can close the script element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return Demo(page, _describe_contents(data, include_images))


def _read_template(name: str) -> str:
    return (TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")


def _describe_contents(data: dict[str, Any], include_images: bool) -> list[str]:
    has_distances = bool(data["samples"][0]["targets"])
    if not data["hasImages"]:
        images = "No image." + (" Add --include-images to show the samples." if has_distances else "")
    elif not data["hasCounterfactuals"]:
        images = "The images of those samples, but no retrieved image."
    else:
        kind = "real images retrieved for" if data["isRetrieved"] else "generated images of"
        images = f"The images of those samples, and {kind} their counterfactuals."
    if data["hasImages"] and not include_images:
        images += " The samples are among those that ship with gcm."
    return [
        f"The class names, and the scores of all {len(data['scores']):,} test samples.",
        f"{len(data['samples'])} samples with their verdicts"
        + (" and distances." if has_distances else ", but no distances, because the run's data is missing."),
        images,
    ]
