"""A frozen, pretrained image model from Hugging Face or from a local directory."""

import hashlib
import inspect
import threading
import uuid
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from gcm.data.cache import load_cached_arrays, save_cached_arrays
from gcm.data.dataset import compute_content_hashes
from gcm.errors import GcmError
from gcm.models.backbone_loading import (
    PROCESSOR_FILE,
    TIMM_MODEL_TYPE,
    FeatureOutput,
    load_model_config,
    load_vision_model,
    select_feature_output,
    translate_load_errors,
)
from gcm.models.backbone_transform import InputTransform
from gcm.utils.cache import UNKNOWN_DATASET, get_dataset_cache_directory
from gcm.utils.cancellation import check_cancellation
from gcm.utils.files import read_json, write_json
from gcm.utils.lazy import cached_property
from gcm.utils.tensors import map_batches, to_model_input

IMAGES_PER_CACHE_FILE = 500  # An interrupted extraction loses at most this many feature vectors.
SETTINGS_KEY = "gcm"  # In the saved PROCESSOR_FILE: the input transform and the feature output, as they were resolved.


class Backbone:
    """Extracts features. It is not an `nn.Module`: its weights are never trained, and are saved in their own format."""

    transform: InputTransform
    feature_output: FeatureOutput

    def __init__(self, name: str | Path, device: torch.device, *, crops: bool = True, is_in_run: bool = False) -> None:
        """Loads the model `name`, whose own image processor and pooling then determine the features.

        Without `crops`, the model sees the whole image. `is_in_run` marks a directory that `save` wrote, in any format.
        """
        try:
            from transformers import logging
        except ImportError as error:
            raise GcmError("A backbone needs the extra 'backbones': pip install transformers.") from error
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.device = device
        self._cached_features: dict[int, Tensor] = {}
        self._loaded_paths: set[Path] = set()
        # Loading initializes missing weights randomly, which must not advance the caller's generator.
        with translate_load_errors(name), torch.random.fork_rng(devices=[]):
            self._load(name, is_in_run)
            if not crops:
                self.transform = self.transform.without_crop()
            self.feature_size = self._check_determinism()
        for layer in self.model.modules():  # One batch can take seconds, so a stop request is checked inside it.
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.register_forward_pre_hook(lambda *_: check_cancellation())

    def compute_features_and_activations(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features (batch, feature_size) of `images` (batch, channels, height, width) in [0, 1].

        Also returns the last activations whose spatial positions affect the features, for saliency maps. They cover
        the crop of `transform`.
        """
        if self.model.config.model_type == TIMM_MODEL_TYPE:
            return _run_timm_model(self.model.timm_model, self.transform(images))
        output = self._run_model(images)
        hidden_state = output.last_hidden_state
        if self.feature_output != "last_hidden_state":
            features = output[self.feature_output].flatten(1)
        elif hidden_state.ndim == 4:
            features = hidden_state.mean((2, 3))
        else:
            features = hidden_state[:, 0] if self._pools_class_token else hidden_state.mean(1)
        return features, output.hidden_states[-2] if self._pools_class_token and images.requires_grad else hidden_state

    def extract_features(self, images: Tensor) -> Tensor:
        """Returns the features (batch, feature_size) of `images` (batch, channels, height, width) in [0, 1]."""
        return map_batches(
            lambda batch: self.compute_features_and_activations(batch)[0],
            images,
            8,
            enable_grad=images.requires_grad,
        )

    def extract_cached_features(self, images: np.ndarray, dataset: str = UNKNOWN_DATASET) -> Tensor:
        """Returns the features (samples, feature_size) of uint8 `images` (samples, height, width, channels).

        The features are cached on disk by weights and content hash, so all runs and data sets share them. New ones
        are stored under `dataset`, and are deleted with its last run.
        """
        content_hashes = compute_content_hashes(images).tolist()
        cache_directory = get_dataset_cache_directory(dataset) / self._cache_name
        self._read_cache(cache_directory.parents[1])
        missing_indices = list(
            {key: index for index, key in enumerate(content_hashes) if key not in self._cached_features}.values()
        )
        with tqdm(total=len(missing_indices), desc="backbone", unit="image", delay=2, leave=False) as progress_bar:
            for start in range(0, len(missing_indices), IMAGES_PER_CACHE_FILE):
                indices = missing_indices[start : start + IMAGES_PER_CACHE_FILE]
                features = self.extract_features(to_model_input(torch.from_numpy(images[indices]).to(self.device)))
                keys = [content_hashes[index] for index in indices]
                path = cache_directory / f"{uuid.uuid4().hex}.safetensors"
                save_cached_arrays(path, {"keys": np.array(keys), "features": features.cpu().numpy()})
                self._cached_features.update(zip(keys, features.cpu(), strict=True))
                self._loaded_paths.add(path)
                progress_bar.update(len(indices))
        return torch.stack([self._cached_features[key] for key in content_hashes]).to(self.device)

    def save(self, directory: Path) -> None:
        """Writes the weights and the preprocessing settings to `directory`."""
        self.model.save_pretrained(directory)
        # This file is written last, because its presence marks the directory as complete.
        settings = {"transform": asdict(self.transform), "feature_output": self.feature_output}
        write_json(directory / PROCESSOR_FILE, {SETTINGS_KEY: settings})

    def _load(self, name: str | Path, is_in_run: bool) -> None:
        from transformers import AutoImageProcessor

        self.model, unloaded_keys = load_vision_model(name, load_model_config(name))
        self.model.to(self.device).eval().requires_grad_(False)
        processor_path = Path(name) / PROCESSOR_FILE
        processor_config = read_json(processor_path) if processor_path.is_file() else {}
        self.feature_output = "last_hidden_state"
        if settings := processor_config.get(SETTINGS_KEY):
            self.transform = InputTransform(**settings["transform"])
            self.feature_output = settings["feature_output"]
        elif is_in_run:
            self.transform = InputTransform.from_format1(processor_config)
        else:
            self.transform = InputTransform.from_processor(
                AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            )
            output = self._run_model(torch.zeros(1, 3, 8, 8, device=self.device))
            self.feature_output = select_feature_output(self.model, output, unloaded_keys)

    @cached_property
    def _pools_class_token(self) -> bool:
        """CLIP's class token has another name, and only the model's own pooling takes it."""
        suffixes = ("cls_token",) if self.feature_output == "last_hidden_state" else ("cls_token", "class_embedding")
        return any(name.endswith(suffixes) for name, _ in self.model.named_parameters())

    def _run_model(self, images: Tensor) -> Any:
        return self.model(
            pixel_values=self.transform(images),
            output_hidden_states=images.requires_grad,
            **self._build_patch_order_arguments(images),
        )

    def _check_determinism(self) -> int:
        """Returns the feature size. Raises `ValueError` if one image gets different features in two calls."""
        image = torch.linspace(0, 1, 3 * 8 * 8, device=self.device).view(1, 3, 8, 8)
        first, second = (self.extract_features(image) for _ in range(2))
        if not (first - second).norm() <= 1e-5 * first.norm():
            raise ValueError("it returns different or non-finite features for the same image in eval mode")
        return first.shape[1]

    def _build_patch_order_arguments(self, images: Tensor) -> dict[str, Tensor]:
        """ViT-MAE sorts its patches by `noise`, which is random by default. Increasing values keep their order."""
        if "noise" not in inspect.signature(self.model.forward).parameters:
            return {}
        patch_count = (self.transform.crop_size // self.model.config.patch_size) ** 2
        return {"noise": torch.arange(patch_count).to(images).expand(len(images), -1)}

    @cached_property
    def _cache_name(self) -> str:
        digest = hashlib.blake2b(repr((self.transform, self.feature_output)).encode())
        for weight in self.model.state_dict().values():
            digest.update(weight.cpu().numpy().tobytes())
        return f"backbone-v2-{digest.hexdigest()[:16]}"

    def _read_cache(self, datasets_directory: Path) -> None:
        for path in set(datasets_directory.glob(f"*/{self._cache_name}/[!.]*.safetensors")) - self._loaded_paths:
            tensors = {name: torch.from_numpy(array) for name, array in (load_cached_arrays(path) or {}).items()}
            if self._is_valid_cache_entry(tensors):
                self._cached_features.update(zip(tensors["keys"].tolist(), tensors["features"], strict=True))
            self._loaded_paths.add(path)

    def _is_valid_cache_entry(self, tensors: dict[str, Tensor]) -> bool:
        keys, features = tensors.get("keys"), tensors.get("features")
        if keys is None or features is None:
            return False
        return features.shape == (*keys.shape, self.feature_size) and bool(features.isfinite().all())


def _run_timm_model(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the pooled features, and the activations as tokens or with the channels first."""
    block_inputs: dict[int, Tensor] = {}  # By thread, because the app's sessions share the model.
    with ExitStack() as stack:
        if pixels.requires_grad and getattr(model, "global_pool", None) == "token" and hasattr(model, "blocks"):
            # After the last block, only the class token affects the features.
            stack.enter_context(
                model.blocks[-1].register_forward_pre_hook(
                    lambda _, inputs: block_inputs.update({threading.get_ident(): inputs[0]})
                )
            )
        activations = head_input = model.forward_features(pixels)
    if getattr(model, "output_fmt", "") == "NHWC":
        activations = activations.permute(0, 3, 1, 2)
        head_input = activations.permute(0, 2, 3, 1)
    return model.forward_head(head_input, pre_logits=True), block_inputs.get(threading.get_ident(), activations)
