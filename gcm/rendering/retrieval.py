"""The renderer of a run that generates no images: it retrieves the real image nearest to each counterfactual."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from gcm import checkpoint
from gcm.checkpoint.stored_samples import EXEMPLARS_STEM
from gcm.data.dataset import Dataset, Samples, compute_content_hashes
from gcm.evidence import Evidence
from gcm.models.components import ModelComponents
from gcm.utils.tensors import map_batches, save_tensors
from gcm.utils.torch_state import full_precision

MAX_EXEMPLARS_PER_CLASS = 100
MAX_TOTAL_BYTES = 40_000_000
PLACEHOLDER_NOTICE = (
    "This run was exported without its images, so a gray placeholder replaces each retrieved image. Distances and "
    "verdicts are not affected."
)


def render_placeholder(height: int, width: int, channel_count: int) -> np.ndarray:
    """Returns a gray uint8 image (height, width, channel_count) with the words "no image"."""
    image = Image.new("L", (256, 256), 208)
    ImageDraw.Draw(image).text((128, 128), "no\nimage", fill=48, anchor="mm", align="center", font_size=80)
    return np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))[..., None].repeat(channel_count, 2)


@dataclass(frozen=True)
class RetrievalRenderer:
    """Holds the exemplars: real images with their labels, content hashes and embeddings."""

    images: np.ndarray  # (exemplars, height, width, channels). It has no rows in a run exported without images.
    labels: np.ndarray
    content_hashes: Tensor
    embeddings: Tensor

    @classmethod
    def from_samples(cls, networks: ModelComponents, *sample_sets: Samples) -> "RetrievalRenderer":
        inputs, images, labels, content_hashes = (
            np.concatenate([getattr(samples, name) for samples in sample_sets])
            for name in ("inputs", "display_images", "labels", "content_hashes")
        )
        embeddings = Evidence.from_dataset(networks, inputs).embeddings
        return cls(images, labels, torch.from_numpy(content_hashes).to(networks.device), embeddings)

    @classmethod
    def from_dataset(cls, networks: ModelComponents, dataset: Dataset) -> "RetrievalRenderer":
        """Selects exemplars from the training split.

        A zero-shot unseen class has no training images, so its exemplars are test images. They affect no verdict.
        """
        class_count = len(networks.attributes)
        exemplar_bytes = dataset.train[:1].display_images.nbytes + 2 * networks.feature_size
        count_per_class = int(np.clip(MAX_TOTAL_BYTES // (exemplar_bytes * class_count), 2, MAX_EXEMPLARS_PER_CLASS))
        splits = [dataset.train if label < networks.seen_class_count else dataset.test for label in range(class_count)]
        selected = [
            split[np.flatnonzero(split.labels == label)[:count_per_class]] for label, split in enumerate(splits)
        ]
        return cls.from_samples(networks, *(samples for samples in selected if len(samples)))

    @property
    def has_images(self) -> bool:
        return len(self.images) > 0

    def without_images(self) -> "RetrievalRenderer":
        """Returns a copy that finds the same exemplars, but renders a placeholder for each."""
        return replace(self, images=self.images[:0])

    def render(self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0) -> np.ndarray:
        if not self.has_images:
            return np.tile(render_placeholder(*self.images.shape[1:]), (len(evidence), len(attributes), 1, 1, 1))
        return self.images[self.find_nearest(evidence, attributes, prior)]

    @full_precision()
    def find_nearest(self, evidence: Evidence, attributes: Tensor, prior: bool = False) -> np.ndarray:
        """Returns the index (samples, targets) of the exemplar nearest to each counterfactual, except its source."""
        counterfactuals = evidence.generate(evidence.prior_z if prior else evidence.z, attributes)
        source_hashes = torch.from_numpy(compute_content_hashes(evidence.inputs)).to(counterfactuals.device)
        is_source = source_hashes[:, None] == self.content_hashes

        def search_batch(indices: Tensor) -> Tensor:
            distances = torch.cdist(counterfactuals[indices], self.embeddings)
            return distances.masked_fill(is_source[indices, None], torch.inf).argmin(2)

        return map_batches(search_batch, torch.arange(len(evidence)), max(1, 512 // len(attributes))).cpu().numpy()

    def save(self, run_directory: Path) -> None:
        tensors = {
            "images": torch.from_numpy(self.images),
            "labels": torch.from_numpy(self.labels),
            "content_hashes": self.content_hashes,
            "embeddings": self.embeddings.half(),
        }
        save_tensors(checkpoint.get_tensor_path(run_directory, EXEMPLARS_STEM), tensors)

    @classmethod
    def load(cls, run_directory: Path, device: torch.device) -> "RetrievalRenderer":
        with checkpoint.open_tensors(run_directory, EXEMPLARS_STEM) as stored:
            return cls(
                images=stored["images"].numpy(),
                labels=stored["labels"].numpy(),
                content_hashes=stored["content_hashes"].to(device),
                embeddings=stored["embeddings"].float().to(device),
            )
