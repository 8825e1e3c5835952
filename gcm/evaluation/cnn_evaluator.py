"""A small CNN that evaluates rendered images. It shares no layer, seed or architecture with any model."""

import hashlib

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from gcm.data.cache import load_cached_arrays, save_cached_arrays
from gcm.data.dataset import Samples
from gcm.engine import augmentation
from gcm.engine.loop import LossTerms, Stage, derive_seed, train_stage
from gcm.utils.paths import get_cache_directory
from gcm.utils.tensors import map_batches, to_model_input
from gcm.utils.torch_state import isolate_training, seed_generators


def _build_conv_block(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class _ProgressBar(tqdm):
    def report_progress(self, stage: Stage, step: int, terms: dict[str, float]) -> None:
        self.update(step - self.n)

    def is_stop_requested(self) -> bool:
        return False


class CnnEvaluator(nn.Module):
    MAX_IMAGES_PER_CLASS = 700
    name = "a small CNN"

    def __init__(self, channel_count: int, class_count: int) -> None:
        super().__init__()
        width = 32 if channel_count == 3 else 16
        self.features = nn.Sequential(
            _build_conv_block(channel_count, width, 2),
            _build_conv_block(width, width, 1),
            _build_conv_block(width, 2 * width, 2),
            _build_conv_block(2 * width, 2 * width, 1),
            _build_conv_block(2 * width, 4 * width, 2),
            _build_conv_block(4 * width, 4 * width, 1),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.head = nn.Linear(4 * width, class_count)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def classify_images(self, images: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Implements `Evaluator.classify_images`."""
        features = map_batches(self.features, to_model_input(torch.tensor(images, device=self.head.weight.device)))
        return features, map_batches(self.head, features).argmax(1).cpu().numpy()


class _EvaluatorStage(Stage[CnnEvaluator]):
    def __init__(self, evaluator: CnnEvaluator, samples: Samples) -> None:
        device = evaluator.head.weight.device
        self.images = torch.from_numpy(samples.inputs).to(device)
        self.labels = torch.from_numpy(samples.labels).to(device)
        self.class_weights = 1 / self.labels.bincount(minlength=evaluator.head.out_features).clamp_min(1)
        epochs = max(30 if self.images.shape[3] == 3 else 10, 20_000 / len(samples))
        super().__init__(
            "evaluator", evaluator, len(samples), epochs, batch_size=128, adam_lr=3e-3, muon_lr=0.03, weight_decay=0.1
        )

    def compute_losses(self, indices: Tensor, progress: float) -> LossTerms:
        logits = self.network(augmentation.random_shift(to_model_input(self.images[indices]), 2))
        return {"loss": F.cross_entropy(logits, self.labels[indices], self.class_weights)}


def fit_cnn_evaluator(samples: Samples, class_count: int, device: torch.device) -> CnnEvaluator:
    """Trains on `samples` with a class-balanced loss. The weights are cached under a hash of `samples`."""
    content = samples.content_hashes.tobytes() + samples.labels.tobytes() + str(class_count).encode()
    weights_path = (
        get_cache_directory() / "evaluator-v2" / f"{hashlib.blake2b(content, digest_size=8).hexdigest()}.safetensors"
    )
    channel_count = samples.inputs.shape[3]
    with isolate_training(device):
        seed_generators(derive_seed("evaluator"), device)
        evaluator = CnnEvaluator(channel_count, class_count).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if weights := load_cached_arrays(weights_path):
            evaluator.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        else:
            stage = _EvaluatorStage(evaluator, samples)
            with _ProgressBar(total=stage.step_count, desc="evaluator", unit="step") as progress_bar:
                train_stage(stage, None, 0, torch.float32, progress_bar)
            save_cached_arrays(
                weights_path, {name: value.cpu().contiguous().numpy() for name, value in evaluator.state_dict().items()}
            )
    return evaluator.eval()
