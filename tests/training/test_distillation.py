from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gcm
from gcm.models.flow import DistilledFlowModel, FlowMatchingModel
from gcm.rendering.config import RenderConfig
from gcm.rendering.distilled_sampler import DistilledSampler
from gcm.training import progress
from gcm.training.run import train_model
from gcm.training.stages.distillation import split_trajectory
from tests.helpers import build_tiny_photos_config

WIDTHS = (16, 16, 16)


class TimeVelocityModel:
    """The velocity is the time, multiplied by the difference of the two conditions."""

    def extend_condition(self, condition, negative_condition, step_size, boldness):
        return condition - negative_condition

    def __call__(self, latents, time, condition):
        return (time[:, None] * condition).view_as(latents)


def test_student_starts_as_the_unguided_teacher():
    torch.manual_seed(0)
    teacher, student = FlowMatchingModel(3, 5, WIDTHS), DistilledFlowModel(3, 5, WIDTHS)
    for tensor in teacher.state_dict().values():
        tensor.normal_(std=0.2)
    student.copy_teacher(teacher)
    images, time, condition = torch.randn(2, 3, 8, 8), torch.rand(2), torch.randn(2, 5)
    extended_condition = student.extend_condition(condition, torch.randn(2, 5), 0.25, 1.5)
    torch.testing.assert_close(student(images, time, extended_condition), teacher(images, time, condition))
    assert torch.equal(student.center, teacher.center)


def test_distilled_sampler_takes_one_step_for_two_of_the_teacher():
    sampler = DistilledSampler(TimeVelocityModel(), None, RenderConfig(start_time=0.25, sampling_step_count=6))
    targets, sources = torch.tensor([[0.1], [0.2], [0.3], [0.5]]), torch.tensor([[0.1], [-0.1]])
    trajectory = sampler.sample(torch.tensor([0.1, 0.2]).view(2, 1, 1, 1), targets, sources, torch.ones(4, 1))
    # Three steps of 0.25 start at the times 0.25, 0.5 and 0.75, so each unit of the difference adds 0.375.
    assert len(trajectory) == 4
    assert trajectory[-1].flatten().tolist() == pytest.approx([0.1, 0.1375, 0.35, 0.425])


def test_distilled_inversion_takes_two_unguided_steps_backward():
    model = TimeVelocityModel()
    model.extend_condition = lambda condition, negative_condition, step_size, boldness: step_size * condition
    sampler = DistilledSampler(model, None, RenderConfig(start_time=0.5, inversion_step_count=4))
    # The steps of -0.25 start at the times 1 and 0.75, and the velocity is the step size times the time.
    assert sampler.invert(torch.zeros(1, 1, 1, 1), torch.ones(1, 1))[-1].item() == pytest.approx(0.0625 * 1.75)


def test_distilled_sampler_follows_the_guidance_classifier_in_steps_whose_midpoint_is_guided():
    classifier = SimpleNamespace(compute_input_gradient=lambda images, labels: torch.ones_like(images))
    sampler = DistilledSampler(TimeVelocityModel(), classifier, RenderConfig(classifier_guidance_scale=0.12))
    trajectory = sampler.sample(torch.zeros(1, 1, 1, 1), torch.zeros(1, 1), torch.zeros(1, 1), torch.ones(1, 1))
    # The first two steps cover a third and a half of the remaining time. The last midpoint, 0.875, is not guided.
    assert [latents.item() for latents in trajectory] == pytest.approx([0, 0.04, 0.1, 0.1])


def test_split_trajectory_yields_the_mean_velocity_of_every_two_steps():
    times = [1, 0.75, 0.5, 0.25, 0]
    steps = list(split_trajectory([torch.tensor([time**2]) for time in times], times))
    # The mean slope of t^2 between a and b is a + b.
    assert [(latents.item(), time, size, velocity.item()) for latents, time, size, velocity in steps] == [
        (1, 1, -0.5, 1.5),
        (0.25, 0.5, -0.5, 0.5),
    ]


@pytest.mark.slow
def test_distilled_run_discards_the_teacher_and_renders_each_sample_independently(tmp_path):
    config = build_tiny_photos_config(classifier_epochs=1, gcm_epochs=5, distillation_epochs=0.5)
    train_model(config, tmp_path / "run", "cpu")
    model = gcm.load(tmp_path / "run", "cpu", "float32")
    stages = list(dict.fromkeys(record["stage"] for record in progress.read_history(model.directory)))
    assert stages == ["classifier", "feature_gcm", "guide", "teacher", "renderer"]
    assert model.manifest.components == ["classifier", "feature_gcm", "guide", "renderer"]
    assert not (model.directory / "teacher.safetensors").exists()
    assert isinstance(model.networks.renderer, DistilledFlowModel)
    images = model.load_dataset().test.inputs[:3]
    batch = model.counterfactuals(images).astype(int)
    assert np.abs(batch[1] - model.counterfactuals(images[1:2])[0]).max() <= 1
