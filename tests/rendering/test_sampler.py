import math
from dataclasses import replace

import pytest
import torch

from gcm.rendering.config import RenderConfig
from gcm.rendering.sampler import FlowSampler

DATA_STD = 0.2
UNGUIDED = RenderConfig(guidance_scale=0, inversion_step_count=400, sampling_step_count=400)


def compute_marginal_std(time):
    return math.hypot(1 - time, time * DATA_STD)


def predict_gaussian_velocity(latents, times, condition):
    """The exact velocity field when the data is N(condition, DATA_STD^2)."""
    time = times[0].item()
    mean = condition.view_as(latents)
    return mean + (time * DATA_STD**2 - (1 - time)) / compute_marginal_std(time) ** 2 * (latents - time * mean)


class LinearGuidanceClassifier:
    """Class k favors pixel k."""

    def compute_input_gradient(self, images, labels):
        return torch.eye(4)[labels].view(-1, 1, 2, 2)


def test_invert_matches_the_closed_form_gaussian_flow():
    images = torch.tensor([0.1, 0.3, 0.5, -0.2]).view(1, 1, 2, 2)
    latents = FlowSampler(predict_gaussian_velocity, None, UNGUIDED).invert(images, torch.full((1, 4), 0.3))[-1]
    time = UNGUIDED.start_time
    expected = time * 0.3 + (images - 0.3) / DATA_STD * compute_marginal_std(time)
    torch.testing.assert_close(latents, expected, atol=0.02, rtol=0)


def test_invert_takes_one_euler_step_and_then_adams_bashforth_steps():
    config = RenderConfig(start_time=0.25, inversion_step_count=3)
    sampler = FlowSampler(lambda latents, times, condition: times.view_as(latents), None, config)
    # dx/dt = t. Euler's step from 1 to 0.75 is -0.25; the later steps are exact: (0.25^2 - 0.75^2) / 2 = -0.25.
    assert sampler.invert(torch.zeros(1, 1, 1, 1), torch.zeros(1, 1))[-1].item() == pytest.approx(-0.5)


def test_guidance_direction_is_shared_in_the_first_step_and_reused_in_every_second_step():
    negative_calls = []

    def predict_velocity(latents, times, condition):
        if condition.any():
            negative_calls.append((times[0].item(), len(latents)))
        return times.view(-1, 1, 1, 1) * condition.view_as(latents)

    config = RenderConfig(start_time=0.25, sampling_step_count=6, guidance_end_time=0.8, guidance_scale=3)
    patterns = torch.tensor([[0.05, -0.05, 0.05, -0.05], [0.02, 0.02, -0.02, -0.02]])
    sampler = FlowSampler(predict_velocity, None, config)
    sampled = sampler.sample(torch.zeros(2, 1, 2, 2), torch.zeros(6, 4), -patterns, torch.ones(6, 1))[-1]
    assert negative_calls == [(0.25, 2), (0.375, 6), (0.625, 6)]
    # Five steps of 0.125 are guided, along the directions of the times 0.25, 0.375, 0.375, 0.625 and 0.625.
    torch.testing.assert_close(sampled.flatten(1), 0.125 * 3 * 2.25 * patterns[[0, 0, 0, 1, 1, 1]])


def test_sample_keeps_the_residual_and_replaces_the_mean():
    images = torch.tensor([0.1, 0.3, 0.5, -0.2]).view(1, 1, 2, 2)
    source, target = torch.full((1, 4), 0.3), torch.full((1, 4), -0.1)
    sampler = FlowSampler(predict_gaussian_velocity, None, replace(UNGUIDED, start_time=0.0))
    sampled = sampler.sample(sampler.invert(images, source)[-1], target, source, torch.ones(1, 1))[-1]
    torch.testing.assert_close(sampled, images - 0.4, atol=0.01, rtol=0)


@pytest.mark.parametrize(("amplitude", "expected_amplitude"), [(0.0, 0.0), (0.05, 0.05), (0.5, 0.07)])
def test_guidance_removes_the_channel_mean_and_is_clipped(amplitude, expected_amplitude):
    config = RenderConfig(start_time=0.0, sampling_step_count=1, guidance_scale=3, max_guidance_rms=0.07)
    sampler = FlowSampler(lambda latents, times, condition: condition.view_as(latents), None, config)
    pattern = torch.tensor([[1.0, -1, 1, -1]])
    negative_condition = 0.4 - amplitude * pattern
    sampled = sampler.sample(torch.zeros(1, 1, 2, 2), torch.zeros(1, 4), negative_condition, torch.ones(1, 1))[-1]
    torch.testing.assert_close(sampled.flatten(1), 3 * expected_amplitude * pattern)


def test_classifier_guidance_steps_toward_the_most_probable_class():
    config = RenderConfig(start_time=0.5, sampling_step_count=1, classifier_guidance_scale=0.1)
    sampler = FlowSampler(lambda latents, times, condition: 0 * latents, LinearGuidanceClassifier(), config)
    probabilities = torch.tensor([[0, 1, 0, 0], [0.25, 0, 0.75, 0], [0.5, 0, 0, 0.5]])
    sampled = sampler.sample(torch.zeros(3, 1, 2, 2), torch.zeros(3, 4), torch.zeros(3, 4), probabilities)[-1]
    # A one-hot direction of four pixels has the value 2 at unit RMS.
    torch.testing.assert_close(sampled.flatten(1), torch.tensor([[0, 0.2, 0, 0], [0, 0, 0.1, 0], [0, 0, 0, 0]]))
