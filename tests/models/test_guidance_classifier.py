import pytest
import torch
import torch.nn.functional as F

from gcm.models import guidance_classifier
from gcm.rendering.config import RenderConfig
from gcm.rendering.sampler import FlowSampler


@pytest.fixture
def network():
    torch.manual_seed(0)
    return guidance_classifier.GuidanceClassifier(channel_count=3, class_count=4).double().eval()


def test_input_gradient_matches_finite_differences(network):
    image = torch.randn(1, 3, 8, 8).double()
    label = torch.tensor([2])
    steps = 1e-4 * torch.eye(192).double().view(192, 3, 8, 8)
    above, below = (network(image + sign * steps).log_softmax(1)[:, 2] for sign in (1, -1))
    expected = F.normalize(above - below, dim=0, eps=1e-30) * 192**0.5
    with torch.no_grad():
        torch.testing.assert_close(network.compute_input_gradient(image, label).flatten(), expected, atol=1e-3, rtol=0)


def sample_one_step(classifier, images, class_probabilities, time=0.5, scale=0.12):
    """The velocity is zero, so only classifier guidance changes `images`."""
    config = RenderConfig(sampling_step_count=1, start_time=time, classifier_guidance_scale=scale)
    sampler = FlowSampler(lambda latents, *_: torch.zeros_like(latents), classifier, config)
    condition = images.new_zeros(len(images), 1)
    return sampler.sample(images, condition, condition, class_probabilities)[-1]


def test_classifier_guidance_favors_the_target_and_follows_scale_and_time(network):
    images = torch.zeros(1, 3, 8, 8).double()
    class_probabilities = torch.eye(4).double()[[1]]
    guided = sample_one_step(network, images, class_probabilities)
    assert network(guided).softmax(1)[0, 1] > network(images).softmax(1)[0, 1]
    assert guided.square().mean().sqrt().item() == pytest.approx(0.12, rel=0.01)
    assert torch.equal(sample_one_step(network, images, class_probabilities, scale=0), images)
    assert torch.equal(sample_one_step(network, images, class_probabilities, time=0.95), images)


def test_classifier_guidance_raises_a_confident_target_and_skips_an_even_blend(cifar10):
    network = cifar10.networks.guide
    image = torch.zeros(1, 3, 32, 32)
    for _ in range(8):
        image = image + 0.03 * network.compute_input_gradient(image, torch.tensor([4]))
    class_probabilities = torch.tensor([[0.02, 0.02, 0.02, 0.02, 0.9, 0.02]])
    assert network(image).softmax(1)[0, 4] > 0.95
    assert network(sample_one_step(network, image, class_probabilities, scale=0.012))[0, 4] > network(image)[0, 4]
    even_blend = torch.tensor([[0.5, 0, 0, 0, 0.5, 0]])
    assert torch.equal(sample_one_step(network, image, even_blend), image.clamp(-1, 1))
