"""The pixel GCM keeps a gradient on mostly black images."""

import numpy as np
import pytest
import torch

from gcm import losses
from gcm.config.presets import build_config, to_entangled_config
from gcm.data.dataset import Samples
from gcm.engine.loop import Stage, get_lr_multiplier
from gcm.models.components import ModelComponents
from gcm.training.stages import StageContext, build_stage
from gcm.utils.tensors import to_model_input

CLASS_COUNT = 3
SAMPLE_COUNT = 48


def create_samples() -> Samples:
    """Returns 16 x 16 black images with one vertical bar, whose color channel is the label."""
    labels = np.arange(SAMPLE_COUNT) % CLASS_COUNT
    images = np.zeros((SAMPLE_COUNT, 16, 16, 3), np.uint8)
    for image, label, column in zip(images, labels, np.random.default_rng(0).integers(5, 9, SAMPLE_COUNT), strict=True):
        image[3:13, column : column + 3, label] = 255
    return Samples(images, labels)


def create_stage(state_directory, name="pixel_gcm", seed=0) -> tuple[Stage, StageContext]:
    torch.manual_seed(seed)
    config = to_entangled_config(build_config("colored-digits", perceptual=0.0))
    samples = create_samples()
    networks = ModelComponents(config, samples.inputs.shape[1:], torch.eye(CLASS_COUNT), CLASS_COUNT)
    context = StageContext(networks, samples, state_directory)
    context.networks.add_component("classifier")
    return build_stage(name, context), context


def train_stage(stage: Stage, step_count: int, schedule_length: int) -> float:
    """Runs the first `step_count` steps of the schedule, and returns the last squared reconstruction error."""
    for step in range(step_count):
        terms = stage.compute_losses(torch.randperm(SAMPLE_COUNT)[:16], step / schedule_length)
        terms["loss"].backward()
        stage.optimizer.step(get_lr_multiplier(step / schedule_length))
    return terms["reconstruction"].item()


def compute_black_image_error(context: StageContext) -> float:
    images = to_model_input(context.images)
    return losses.compute_squared_error(images, torch.zeros_like(images)).item()


@pytest.mark.parametrize("name", ["pixel_gcm", "cgdl"])
def test_untrained_decoder_matches_channel_means(tmp_path, name):
    _, context = create_stage(tmp_path, name)
    network = context.networks.get_submodule(name)
    generated = network.generate(torch.randn(CLASS_COUNT, network.z_size), torch.eye(CLASS_COUNT))
    expected = to_model_input(context.images).mean((0, 2, 3))
    torch.testing.assert_close(generated.mean((0, 2, 3)), expected, atol=0.02, rtol=0)


def test_initialize_output_bias_handles_constant_channels(tmp_path):
    network = create_stage(tmp_path)[1].networks.pixel_gcm
    network.initialize_output_bias(torch.tensor([0.0, 0.25, 1.0]).view(1, 3, 1, 1))
    network.to_pixels.weight.data.zero_()
    generated = network.generate(torch.zeros(1, network.z_size), torch.eye(CLASS_COUNT)[:1])
    expected = torch.tensor([1 / 255, 0.25, 254 / 255]).view(1, 3, 1, 1).expand_as(generated)
    torch.testing.assert_close(generated, expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_training_does_not_collapse_to_black_images(tmp_path, seed):
    stage, context = create_stage(tmp_path, seed=seed)
    assert train_stage(stage, step_count=60, schedule_length=500) < 0.5 * compute_black_image_error(context)


@pytest.mark.slow
def test_training_recovers_from_saturated_output(tmp_path):
    stage, context = create_stage(tmp_path)
    context.networks.pixel_gcm.to_pixels.bias.data.fill_(-100)
    assert train_stage(stage, step_count=100, schedule_length=500) < 0.9 * compute_black_image_error(context)


def test_binary_cross_entropy_has_gradient_at_saturated_pixels():
    logits = torch.tensor([[-200.0, 200.0, 0.0]], requires_grad=True)
    loss = losses.compute_binary_cross_entropy(torch.tensor([[1.0, 0.0, 0.5]]), logits)
    loss.backward()
    assert loss.item() == pytest.approx(400 + np.log(2))
    assert logits.grad.tolist() == [[-1, 1, 0]]


@pytest.mark.parametrize("dataset", ["svhn", "svhn-subset"])
def test_only_the_full_preset_without_a_backbone_gives_svhn_a_pixel_gcm(dataset):
    config = build_config(dataset)
    assert (config.kind, config.gcm, config.renderer_epochs, config.surplus) == ("photos", "pixel", 0, 1)
    assert build_config(dataset, "quick", renderer_epochs=36.0).gcm == "feature"
    assert build_config(dataset, backbone="facebook/dinov2-small").gcm == "feature"
