"""Selects a run's renderer."""

from collections.abc import Callable

import torch

from gcm.models.components import ModelComponents
from gcm.rendering.flow import FlowRenderer
from gcm.rendering.interface import CounterfactualRenderer
from gcm.rendering.pixel import PixelRenderer
from gcm.rendering.retrieval import RetrievalRenderer


def create_renderer(
    networks: ModelComponents,
    precision: torch.dtype,
    create_retrieval_renderer: Callable[[], RetrievalRenderer],
) -> CounterfactualRenderer:
    """Calls `create_retrieval_renderer` only if none of `networks` generates images."""
    if networks.gcm.generates_images:
        return PixelRenderer()
    if "renderer" in networks:
        return FlowRenderer(precision=precision)
    return create_retrieval_renderer()
