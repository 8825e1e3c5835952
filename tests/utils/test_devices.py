"""The meta device simulates a GPU: mixing its tensors with CPU tensors fails, and so does reading a value."""

import copy

import numpy as np
import pytest
import torch

import gcm
from gcm.analysis.saliency import SaliencyMethod, compute_saliency
from gcm.gates import find_gate
from gcm.models.components import ModelComponents
from gcm.rendering import flow, pixel
from gcm.training.run import train_model
from gcm.training.stages import StageContext, build_stage
from gcm.utils import devices

RUNS = ["digits_run", "surrogate_run", "photo_run", "feature_run"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def move_to_meta(value):
    """Moves a tensor or a module to the meta device, including the tensors in a module's plain attributes."""
    if isinstance(value, torch.nn.Module):
        for module in value.to("meta").modules():
            vars(module).update(
                {name: move_to_meta(v) for name, v in vars(module).items() if isinstance(v, torch.Tensor)}
            )
    return value.to("meta")


@pytest.mark.parametrize("run", RUNS)
def test_compute_losses_stays_on_the_device_without_synchronizing(request, run, tmp_path):
    model = request.getfixturevalue(run)
    for name in model.networks.component_names:
        networks = copy.deepcopy(model.networks)
        context = StageContext(networks, model.load_dataset().train, tmp_path)
        stage = build_stage(name, context)
        # Fitting statistics needs values, so the stage is built on the CPU and then moved.
        for module in (networks, stage.network):
            move_to_meta(module)
        for owner in (context, stage):
            vars(owner).update({key: move_to_meta(v) for key, v in vars(owner).items() if isinstance(v, torch.Tensor)})
        loss = stage.compute_losses(torch.arange(12, device="meta"), 0.9)["loss"]
        loss.backward()
        assert loss.is_meta


@pytest.mark.parametrize("run", RUNS)
def test_gates_and_renderers_stay_on_the_device(request, run, monkeypatch):
    model = copy.copy(request.getfixturevalue(run))
    model.networks = move_to_meta(copy.deepcopy(model.networks))
    evidence = model.compute_outputs(model.load_dataset().test.inputs[:3])
    for gate, state in model.gate_states.items():
        assert find_gate(gate).score(evidence, {name: value.to("meta") for name, value in state.items()}).is_meta
    for module in (flow, pixel):
        monkeypatch.setattr(module, "to_uint8_images", lambda images: images)
    assert not model.generates_images or model.renderer.render(evidence, model.networks.attributes).is_meta


def test_resolve_precision_uses_bfloat16_only_with_hardware_support(monkeypatch):
    cpu = torch.device("cpu")
    monkeypatch.setattr(devices, "supports_bfloat16", lambda device: True)
    assert [devices.resolve_precision(cpu, name) for name in ("auto", "float32")] == [torch.bfloat16, torch.float32]
    monkeypatch.setattr(devices, "supports_bfloat16", lambda device: False)
    assert devices.resolve_precision(cpu) == torch.float32
    with pytest.raises(gcm.GcmError, match="no bfloat16 hardware"):
        devices.resolve_precision(cpu, "bfloat16")


def test_train_model_translates_out_of_memory_errors(digits_run, tmp_path, monkeypatch):
    monkeypatch.setattr(ModelComponents, "add_component", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(gcm.GcmError, match="ran out of memory"):
        train_model(digits_run.config, tmp_path, "cpu")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("run", [*RUNS, "backbone_run"])
def test_run_trained_on_cuda_gives_the_same_outputs_on_the_cpu(request, run, tmp_path):
    reference = request.getfixturevalue(run)
    trained = train_model(reference.config, tmp_path, "cuda")
    accuracy, expected = (model.manifest.report["metrics"]["closed_set_accuracy"] for model in (trained, reference))
    assert accuracy == pytest.approx(expected, abs=0.1)

    gpu, cpu = (gcm.load(tmp_path, device, "float32") for device in ("cuda", "cpu"))
    inputs = cpu.load_dataset().test.inputs[:8]
    for gate in cpu.gate_states:
        scores = [model.compute_scores(model.compute_outputs(inputs), gate).cpu() for model in (gpu, cpu)]
        torch.testing.assert_close(*scores, rtol=1e-2, atol=1e-3)
    assert np.abs(gpu.counterfactuals(inputs).astype(int) - cpu.counterfactuals(inputs)).mean() < 1
    for method in SaliencyMethod if inputs.ndim == 4 else ():
        maps = [compute_saliency(model, inputs, [0] * 8, method) for model in (gpu, cpu)]
        assert maps[0] == pytest.approx(maps[1], abs=0.02 * maps[1].max() + 1e-6)
