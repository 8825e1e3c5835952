"""The container that builds and holds the networks of one run."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gcm.config.presets import to_baseline_config
from gcm.config.schema import Config
from gcm.data.arrays import to_numpy
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.models.backbone import Backbone
from gcm.models.base_gcm import BaseGcm, SeenClassifier
from gcm.models.classifier import Classifier
from gcm.models.domain_classifier import DomainClassifier
from gcm.models.embedding_surrogate import EmbeddingSurrogate
from gcm.models.feature_gcm import FeatureGcm
from gcm.models.feature_transform import FeatureTransform
from gcm.models.flow import DistilledFlowModel, FlowMatchingModel
from gcm.models.guidance_classifier import GuidanceClassifier
from gcm.models.linear_probe import LinearProbe
from gcm.models.pixel_gcm import PixelGcm
from gcm.utils.lazy import cached_property

MAX_CHUNK_ELEMENTS = 2**24


class ModelComponents(nn.Module):
    """The networks of a run. A run has a subset of those below, and `name in networks` tests for one."""

    classifier: SeenClassifier
    pixel_gcm: PixelGcm
    feature_gcm: FeatureGcm
    guide: GuidanceClassifier
    teacher: FlowMatchingModel
    renderer: FlowMatchingModel
    shortcut: EmbeddingSurrogate
    cgdl: PixelGcm
    gune: DomainClassifier
    gune_pretrained: DomainClassifier

    def __init__(
        self,
        config: Config,
        input_shape: tuple[int, ...],
        attributes: Tensor,
        seen_class_count: int,
        backbone: Backbone | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self.input_shape = input_shape
        self.seen_class_count = seen_class_count
        self.backbone = backbone
        self.task = Task.from_class_counts(seen_class_count, len(attributes))
        # (classes, attribute_size). In a zero-shot run, the unseen classes follow the seen ones.
        self.attributes = nn.Buffer(attributes)

    def __contains__(self, name: str) -> bool:
        return name in self._modules

    @property
    def component_names(self) -> list[str]:
        """The names of the finished run's networks, in training order. A distilled renderer replaces its teacher."""
        return [name for name in self.stage_names if name != "teacher"]

    @property
    def stage_names(self) -> list[str]:
        """The names of the networks that the run trains, in order."""
        config = self.config
        names = ["classifier", config.gcm_name]
        if config.renderer_epochs:
            # The guidance classifier covers only the seen classes, so a zero-shot run has none.
            names += [] if self.task is Task.ZERO_SHOT else ["guide"]
            names += ["teacher", "renderer"] if config.distillation_epochs else ["renderer"]
        names += ["shortcut"] if config.shortcut_pictures else []
        if config.gates == "all" and self.task is Task.ZERO_SHOT:
            names += ["gune", "gune_pretrained"]
        elif config.gates == "all" and config.learns_features:
            names += [name for name in ("pixel_gcm", "cgdl") if name not in names]
        return names

    def add_component(self, name: str) -> nn.Module:
        """Builds the untrained network `name`, registers it in eval mode, and returns it."""
        network = self._build_component(name).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.add_module(name, network.eval())
        vars(self).pop("class_means", None)
        return network

    def get_component_config(self, name: str) -> Config:
        """Returns the settings of the network `name`. One that only a baseline gate uses gets the baseline settings."""
        is_baseline = name in ("cgdl", "pixel_gcm") and name != self.config.gcm_name
        return to_baseline_config(self.config) if is_baseline else self.config

    @property
    def device(self) -> torch.device:
        return self.attributes.device

    @property
    def seen_attributes(self) -> Tensor:
        return self.attributes[: self.seen_class_count]

    @property
    def feature_size(self) -> int:
        """The size of the classifier's features, and of the embeddings."""
        if self.config.learns_features:
            return 2 * self.config.classifier_widths[-1]
        return self.backbone.feature_size if self.backbone else self.input_shape[0]

    @property
    def chunk_size(self) -> int:
        """The number of samples to process at once, which bounds the memory of their counterfactual embeddings."""
        return max(1, min(1024, MAX_CHUNK_ELEMENTS // (len(self.attributes) * self.feature_size)))

    @property
    def gcm(self) -> BaseGcm:
        """The GCM that the default gate uses."""
        return getattr(self, self.config.gcm_name)

    @cached_property
    def class_means(self) -> Tensor | None:
        """m(y) of each class (classes, feature_size) if the GCM, which must be fitted, is x = g(z) + m(y)."""
        is_separable = isinstance(self.gcm, FeatureGcm) and self.gcm.is_separable
        return self.feature_gcm.predict_class_means(self.attributes) if is_separable else None

    @property
    def generates_images(self) -> bool:
        """Whether the run can generate counterfactual images, with its GCM or with a renderer."""
        return self.gcm.generates_images or "renderer" in self

    def to_attribute_tensor(self, attributes: ArrayLike | None) -> Tensor:
        """Validates `attributes`, and returns them as (rows, attribute_size). None selects those of all classes."""
        if attributes is None:
            return self.attributes
        attribute_size = self.attributes.shape[1]
        try:
            array = np.atleast_2d(np.asarray(to_numpy(attributes), np.float32))
        except (TypeError, ValueError) as error:
            raise GcmError(f"attributes must be rows of {attribute_size} numbers, not {attributes!r:.80}.") from error
        if array.shape[1:] != (attribute_size,) or not array.size or not np.isfinite(array).all():
            raise GcmError(
                f"attributes must be rows of {attribute_size} finite numbers, but has shape {array.shape} and "
                f"{np.count_nonzero(~np.isfinite(array))} non-finite values."
            )
        return torch.tensor(array, device=self.device)

    def to_features(self, x: Tensor) -> Tensor:
        """Returns the classifier's features (samples, feature_size) of the GCM's output `x` (samples, *x)."""
        return (
            self.classifier.extract_features(x)
            if self.gcm.generates_images
            else self.gcm.feature_transform.to_features(x)
        )

    def to_embeddings(self, x: Tensor) -> Tensor:
        """Returns the embeddings (samples, feature_size) of the GCM's output `x` (samples, *x)."""
        return self.gcm.feature_transform(self.to_features(x)) if self.gcm.generates_images else x

    def _build_component(self, name: str) -> nn.Module:
        config = self.get_component_config(name)
        channel_count = self.input_shape[-1]
        match name:
            case "classifier" if config.learns_features:
                return Classifier(channel_count, self.seen_class_count, config.classifier_widths, config.mirrors)
            case "classifier":
                return LinearProbe(self.feature_size, self.seen_class_count, config.probe_logit_scale, self.backbone)
            case "feature_gcm":
                return FeatureGcm(self.feature_size, self.seen_attributes, config)
            case "guide":
                return GuidanceClassifier(channel_count, self.seen_class_count)
            case "renderer" if config.distillation_epochs:
                return DistilledFlowModel(channel_count, self.feature_size, config.renderer_widths)
            case "renderer" | "teacher":
                return FlowMatchingModel(channel_count, self.feature_size, config.renderer_widths)
            case "shortcut":
                return EmbeddingSurrogate(self.pixel_gcm.z_size, self.seen_attributes, self.feature_size)
            case "gune" | "gune_pretrained":
                return DomainClassifier(self.feature_size, self.seen_class_count)
        low_z_size = config.z_size // 3 + 1
        top_z_size = 0 if name == "cgdl" else config.z_size - low_z_size
        network = PixelGcm(self.input_shape, self.seen_attributes, config.gcm_width, top_z_size, low_z_size)
        if name == self.config.gcm_name:
            network.feature_transform = FeatureTransform(self.feature_size, config.power)
        return network
