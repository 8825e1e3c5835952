"""A user's `nn.Module` as the backbone. A run stores its weights but not its code, so that it holds no pickle."""

import copy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gcm import checkpoint
from gcm.checkpoint.format import MODULE_STEM, has_module
from gcm.data.names import format_names
from gcm.data.preprocessing import RectangularPreprocessor
from gcm.errors import GcmError
from gcm.utils.device_errors import is_device_error, summarize_error
from gcm.utils.tensors import add_prefix, map_batches, save_tensors, strip_prefix, to_model_input
from gcm.utils.torch_state import full_precision, preserve_random_state

MAX_RELATIVE_ERROR = 1e-3  # Far above float32 rounding on another device.


class ModuleBackbone:
    """A float32 copy of a module in eval mode, with the preprocessor of its images.

    The module takes floats (batch, channels, height, width) in [0, 1]. It returns features (batch, size), or feature
    maps (batch, size, height, width) or tokens (batch, tokens, size), which are averaged.
    """

    def __init__(self, module: nn.Module, preprocessor: RectangularPreprocessor, device: torch.device) -> None:
        if not isinstance(module, nn.Module):
            raise GcmError(f"backbone must be an nn.Module, not {type(module).__name__}.")
        try:
            with torch.inference_mode(False):
                self.module = copy.deepcopy(module).to(device).float().eval()
        except (RuntimeError, TypeError) as error:
            if is_device_error(error):
                raise
            raise GcmError(f"The backbone cannot be copied: {summarize_error(error)}.") from error
        self.preprocessor = preprocessor
        self.device = device

    @classmethod
    def load(cls, run_directory: Path, module: nn.Module, device: torch.device) -> "ModuleBackbone":
        """Returns a copy of `module` with the run's weights. Raises `GcmError` if it computes other features."""
        if not has_module(run_directory):
            raise GcmError(f"The run in {run_directory} was not trained with an nn.Module; omit backbone.")
        with checkpoint.open_tensors(run_directory, MODULE_STEM) as tensors:
            sizes = {name: int(value) for name, value in strip_prefix("preprocessor", tensors).items()}
            preprocessor = RectangularPreprocessor(kind="digits" if sizes["digit_size"] else "photos", **sizes)
            expected_features = tensors["probe_features"]
        backbone = cls(module, preprocessor, device)
        backbone._load_weights(strip_prefix("weights", tensors))
        if not _is_close(backbone.extract_features(backbone._create_probe_images()), expected_features.numpy()):
            raise GcmError(
                "With the stored weights, the backbone computes other features than in training. A part without "
                "weights differs, such as an activation, a pooling or a normalization of the input."
            )
        return backbone

    def save(self, run_directory: Path) -> None:
        """Saves the weights, the preprocessor, and the features of fixed images, by which `load` checks a module."""
        sizes = {name: torch.tensor(value) for name, value in asdict(self.preprocessor).items() if name != "kind"}
        tensors = add_prefix("weights", self._get_weights()) | add_prefix("preprocessor", sizes)
        tensors["probe_features"] = torch.from_numpy(self.extract_features(self._create_probe_images()))
        save_tensors(checkpoint.get_tensor_path(run_directory, MODULE_STEM), tensors)

    @full_precision()
    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Returns float32 features (samples, size) of uint8 `images` (samples, height, width, channels)."""
        with preserve_random_state(self.device):
            return map_batches(self._compute_features, torch.tensor(images), 32).numpy()

    def check_determinism(self) -> None:
        """Raises `GcmError` if an image's features are random, or depend on the other images of its batch."""
        images = self._create_probe_images()
        if not _is_close(self.extract_features(images[[0, 0, 0]])[1], self.extract_features(images)[0]):
            raise GcmError(
                "In eval mode, the backbone must give an image the same features in any batch, but it does not. "
                "Check for functional dropout, and for batch normalization without running statistics."
            )

    def _compute_features(self, images: Tensor) -> Tensor:
        # A single image is repeated, because a module that calls `squeeze()` would drop the batch axis.
        inputs = to_model_input(images.to(self.device).expand(max(2, len(images)), -1, -1, -1)).contiguous()
        try:
            outputs = self.module(inputs)
        except Exception as error:  # The module is the user's code.
            if is_device_error(error):
                raise
            raise GcmError(
                f"The backbone failed on images of shape {tuple(inputs.shape)}: {summarize_error(error)}."
            ) from error
        if not isinstance(outputs, Tensor) or outputs.ndim not in (2, 3, 4) or len(outputs) != len(inputs):
            actual = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
            raise GcmError(
                f"For {len(inputs)} images, the backbone must return a tensor (batch, size), (batch, tokens, size) "
                f"or (batch, size, height, width), not {actual}."
            )
        features = outputs[: len(images)].float()
        if features.ndim > 2:
            features = features.mean((2, 3) if features.ndim == 4 else 1)
        if not features.isfinite().all():
            raise GcmError("The backbone's features contain NaN or infinity.")
        return features.cpu()

    def _get_weights(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.module.state_dict().items() if isinstance(value, Tensor)}

    def _load_weights(self, stored: dict[str, Tensor]) -> None:
        weights = self._get_weights()
        mismatches = {
            "it lacks": sorted(stored.keys() - weights.keys()),
            "the run lacks": sorted(weights.keys() - stored.keys()),
            "the shapes differ for": [
                f"{name} {tuple(weight.shape)}, stored as {tuple(stored[name].shape)}"
                for name, weight in weights.items()
                if name in stored and weight.shape != stored[name].shape
            ],
        }
        if causes := [f"{cause} {format_names(names, 6)}" for cause, names in mismatches.items() if names]:
            raise GcmError(f"The backbone does not match the stored weights: {'; '.join(causes)}.")
        self.module.load_state_dict(stored, strict=False)

    def _create_probe_images(self) -> np.ndarray:
        """Returns two uint8 images of noise that differ in brightness. They use no random generator."""
        shape = self.preprocessor.shape
        noise = (np.arange(np.prod(shape), dtype=np.int64) ** 2 % 251).reshape(shape)
        return np.stack([noise, 255 - noise // 4]).astype(np.uint8)


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    return actual.shape == expected.shape and bool(
        np.linalg.norm(actual - expected) <= MAX_RELATIVE_ERROR * np.linalg.norm(expected)
    )
