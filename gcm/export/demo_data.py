"""Precomputes everything that the demo page shows, as JSON values. The page itself only compares scores."""

import base64
import io
from typing import Any

import numpy as np
from tqdm import tqdm

from gcm.analysis.testset_index import TestSetIndex
from gcm.data.images import to_pil_image
from gcm.data.sources import Source
from gcm.data.task import Task
from gcm.export.demo_samples import SELECTION_RULE, SampleGroup, select_samples
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.rendering.retrieval import RetrievalRenderer

MAX_LOSSLESS_SIDE = 64  # Larger images are compressed with loss, to keep the page small enough to mail.
MAX_IMAGE_SIDE = 256
# By the first word of a source's name.
SOURCE_CREDITS = {
    "mnist": "MNIST (LeCun, Cortes and Burges)",
    "cifar10": "CIFAR-10 (Krizhevsky)",
    "cifar100": "CIFAR-100 (Krizhevsky)",
    "svhn": "SVHN (Netzer et al.; non-commercial use only)",
}


class _ImageTable:
    """The page's images as data URIs. An image that is retrieved many times is stored once."""

    def __init__(self) -> None:
        self.uris: list[str] = []
        self._indices: dict[bytes, int] = {}

    def add_image(self, pixels: np.ndarray) -> int:
        """Returns the index in `uris` of the uint8 image `pixels` (height, width, channels)."""
        index = self._indices.setdefault(pixels.tobytes(), len(self.uris))
        if index == len(self.uris):
            image = to_pil_image(pixels)
            image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
            buffer = io.BytesIO()
            image.save(buffer, "WEBP", lossless=max(image.size) <= MAX_LOSSLESS_SIDE, quality=80)
            self.uris.append(f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}")
        return index


def build_demo_data(test_set: TestSetIndex, include_images: bool) -> dict[str, Any]:
    """Returns the content of the demo of `test_set`'s model.

    Without `include_images`, the only images are the test images that ship with gcm, and counterfactuals generated
    from them. A run with no such image gets distances and scores, or only scores if its data is missing.
    """
    model = test_set.model
    scores = test_set.scores
    all_indices = np.arange(len(scores.labels))
    available_indices = test_set.filter_available(all_indices)
    image_indices = available_indices if include_images else np.array(list(test_set.asset_samples), int)
    has_images = len(image_indices) > 0
    candidates = next(indices for indices in (image_indices, available_indices, all_indices) if len(indices))
    builder = _SampleBuilder(
        test_set,
        has_inputs=len(available_indices) > 0,
        has_images=has_images,
        has_counterfactuals=has_images and (model.generates_images or (include_images and _has_exemplar_images(model))),
    )
    selection = [(group, index) for group, indices in select_samples(test_set, candidates).items() for index in indices]
    samples = [
        builder.build_sample(group, index)
        for group, index in tqdm(selection, desc="demo", unit="sample", delay=2, leave=False, disable=None)
    ]
    return {
        "seenClasses": model.seen_classes,
        "unseenClasses": model.manifest.unseen_classes,
        "isZeroShot": model.task is Task.ZERO_SHOT,
        "isRetrieved": not model.generates_images,
        "hasImages": has_images,
        "hasCounterfactuals": builder.has_counterfactuals,
        "hasDistanceThreshold": model.config.gate != "eq3",
        "distanceSpace": model.describe_distances(),
        "selectionRule": SELECTION_RULE,
        "credit": _format_credit(model),
        "threshold": model.threshold,
        "scores": scores.gate_scores[model.config.gate].tolist(),
        "isSeen": scores.is_seen.astype(int).tolist(),
        "outlierIndices": np.flatnonzero(builder.is_outlier).tolist(),
        "samples": samples,
        "images": builder.images.uris,
    }


class _SampleBuilder:
    def __init__(self, test_set: TestSetIndex, has_inputs: bool, has_images: bool, has_counterfactuals: bool) -> None:
        self.test_set = test_set
        self.has_inputs = has_inputs
        self.has_images = has_images
        self.has_counterfactuals = has_counterfactuals
        self.images = _ImageTable()
        self.gate = test_set.model.config.gate
        self.is_outlier = test_set.scores.outlier_mask
        self.accepted_labels = test_set.scores.predict_labels(self.gate, np.inf)
        self.rejected_labels = test_set.scores.predict_labels(self.gate, -np.inf)

    def build_sample(self, group: SampleGroup, index: int) -> dict[str, Any]:
        """Returns the sample at the test `index`, with the labels that it gets on either side of the threshold."""
        test_set = self.test_set
        sample = {
            "id": test_set.sample_ids[index],
            "group": group,
            "trueClass": test_set.class_names[test_set.scores.labels[index]],
            "isSeen": bool(test_set.scores.is_seen[index]),
            "isOutlier": bool(self.is_outlier[index]),
            "score": float(test_set.scores.gate_scores[self.gate][index]),
            "acceptedLabel": self._get_class_name(self.accepted_labels[index]),
            "rejectedLabel": self._get_class_name(self.rejected_labels[index]),
            "image": None,
            "targets": [],
        }
        if not self.has_inputs:
            return sample
        explanation = test_set.explain_sample(index)
        return sample | {
            "image": self.images.add_image(explanation.image) if self.has_images else None,
            "targets": [self._build_target(explanation, name) for name in explanation.displayed_classes],
        }

    def _build_target(self, explanation: Explanation, name: str) -> dict[str, Any]:
        target = {"name": name, "isSeen": name in explanation.seen_classes, "distance": explanation.distances[name]}
        if not self.has_counterfactuals:
            return target | {"image": None}
        if not self.test_set.model.generates_images:
            target["retrievedClass"] = explanation.find_retrieved_class(explanation.get_attributes(name))
        return target | {"image": self.images.add_image(explanation.render_counterfactual(name))}

    def _get_class_name(self, label: int) -> str | None:
        classes = self.test_set.model.classes
        return classes[label] if 0 <= label < len(classes) else None


def _has_exemplar_images(model: Recognizer) -> bool:
    return isinstance(model.renderer, RetrievalRenderer) and model.renderer.has_images


def _format_credit(model: Recognizer) -> str:
    if not (benchmark := model.config.benchmark):
        return f"Data: {model.config.dataset_name}."
    sources = [source for source in (benchmark.source, benchmark.unseen_source) if isinstance(source, Source)]
    credits = [SOURCE_CREDITS.get(source.name.split("-")[0], source.name) for source in sources]
    return f"Data: {' and '.join(credits) or benchmark.title}. The data keeps its own terms."
