"""One `Stage` class per network: its batches, losses and learning rates."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gcm.engine.loop import Stage
from gcm.models.flow import DistilledFlowModel
from gcm.models.linear_probe import LinearProbe
from gcm.training.stages.baselines import CgdlStage, GuneStage
from gcm.training.stages.classifier import ClassifierStage, LinearProbeStage
from gcm.training.stages.context import StageContext
from gcm.training.stages.distillation import DistillationStage
from gcm.training.stages.generative import FeatureGcmStage, PixelGcmStage, SurrogateStage
from gcm.training.stages.renderer import GuidanceClassifierStage, RendererStage

__all__ = ["StageContext", "build_stage"]

# Each takes the name of a network, the network and the context.
_STAGE_FACTORIES: dict[str, Callable[[str, Any, StageContext], Stage]] = {
    "classifier": ClassifierStage,
    "pixel_gcm": PixelGcmStage,
    "feature_gcm": FeatureGcmStage,
    "shortcut": SurrogateStage,
    "guide": GuidanceClassifierStage,
    "teacher": RendererStage,
    "renderer": RendererStage,
    "cgdl": CgdlStage,
    "gune": partial(GuneStage, is_cooperative=True),
    "gune_pretrained": partial(GuneStage, is_cooperative=False),
}


def build_stage(name: str, context: StageContext) -> Stage:
    """Adds the untrained network `name` to `context.networks`, and returns the stage that trains it."""
    network = context.networks.add_component(name)
    if isinstance(network, LinearProbe):
        return LinearProbeStage(name, network, context)
    if isinstance(network, DistilledFlowModel):
        return DistillationStage(name, network, context)
    return _STAGE_FACTORIES[name](name, network, context)
