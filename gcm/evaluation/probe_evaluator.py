"""An evaluator of rendered images that is more accurate than a small CNN: a linear probe on a pretrained model."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gcm.data.dataset import Samples
from gcm.models.backbone import Backbone
from gcm.models.softmax_regression import append_bias_input, fit_softmax_regression


class ProbeEvaluator:
    MAX_IMAGES_PER_CLASS = 200

    def __init__(self, backbone_name: str, samples: Samples, class_count: int, device: torch.device) -> None:
        """Fits a class-balanced softmax classifier on the L2-normalized backbone features of `samples`."""
        self.name = backbone_name
        self.backbone = Backbone(backbone_name, device, crops=False)
        features = F.normalize(self.backbone.extract_cached_features(samples.inputs))
        self.weights = fit_softmax_regression(features, torch.from_numpy(samples.labels).to(device), class_count)

    def classify_images(self, images: np.ndarray) -> tuple[Tensor, np.ndarray]:
        features = self.backbone.extract_cached_features(images)
        return features, (append_bias_input(F.normalize(features)) @ self.weights).argmax(1).cpu().numpy()
