"""The training data and networks that the stages of one run share."""

from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gcm.data.dataset import Samples
from gcm.engine import augmentation
from gcm.evidence import Evidence
from gcm.models.components import ModelComponents
from gcm.utils.tensors import load_tensors, save_tensors, to_model_input


class StageContext:
    """Keeps the training samples on the device, and computes their features once."""

    def __init__(self, networks: ModelComponents, train: Samples, state_directory: Path) -> None:
        self.networks = networks
        self.config = networks.config
        self.state_directory = state_directory
        self.inputs = train.inputs
        self.labels = torch.from_numpy(train.labels).to(networks.device)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def images(self) -> Tensor:
        """The training images, as uint8 (samples, height, width, channels)."""
        return torch.from_numpy(self.inputs).to(self.networks.device)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.networks, self.inputs, self.features)

    @cached_property
    def features(self) -> Tensor:
        """The classifier's features (samples, feature_size), cached on disk for a resumed run."""
        path = self.state_directory / "features.safetensors"
        if path.exists():
            return load_tensors(path)["features"].to(self.networks.device)
        features = Evidence.from_dataset(self.networks, self.inputs).features
        if self.config.learns_features:
            save_tensors(path, {"features": features})
        return features

    def sample_images(self, min_count: int = 256) -> Tensor:
        """Returns evenly spaced training images as floats: at least `min_count`, or all if there are fewer."""
        return to_model_input(self.images[:: max(1, len(self) // min_count)])

    def get_image_batch(self, indices: Tensor) -> Tensor:
        """Returns float (batch, channels, height, width) in [0, 1], randomly flipped if `config.mirrors`."""
        images = to_model_input(self.images[indices])
        return augmentation.random_flip(images) if self.config.mirrors else images
