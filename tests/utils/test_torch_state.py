"""The caller's autocast, float32 flags, gradient mode and random state neither affect a result nor change."""

from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pytest
import torch

import gcm
from gcm.config.presets import build_config
from gcm.training.run import train_model
from gcm.utils import torch_state
from tests.helpers import write_xlsa17


@contextmanager
def unusual_caller():
    """Sets unusual modes, and asserts that the block leaves them and the random state unchanged."""
    random_state = torch.get_rng_state()
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
            yield
            assert torch.is_autocast_enabled("cpu")
            assert not torch.is_grad_enabled()
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"
    assert torch.backends.cudnn.allow_tf32
    assert torch.equal(torch.get_rng_state(), random_state)


def compute_results(name):
    model = gcm.load(name, "cpu", "float32")
    image = np.random.default_rng(0).integers(256, size=model.preprocessor.shape, dtype=np.uint8)
    evidence = model.compute_outputs(image[None])
    return {
        "logits": evidence.logits.numpy(),
        "distances": evidence.counterfactual_distances.numpy(),
        "prediction": asdict(model.predict_preprocessed(image[None])[0]),
        "scores": {gate: model.compute_scores(evidence, gate).numpy() for gate in model.gate_states},
        "images": model.render_counterfactuals(evidence, model.networks.attributes[:1]),
    }


@pytest.mark.parametrize("name", ["mnist", pytest.param("cifar10", marks=pytest.mark.slow)])
def test_inference_is_isolated_from_the_caller(name):
    expected = compute_results(name)
    with unusual_caller():
        actual = compute_results(name)
    np.testing.assert_equal(actual, expected)


@pytest.mark.slow
def test_train_model_is_isolated_from_the_caller(tmp_path):
    config = build_config(str(write_xlsa17(tmp_path / "data")), "quick", classifier_epochs=5, gcm_epochs=5)
    expected = train_model(config, tmp_path / "expected", "cpu", "float32")
    with unusual_caller():
        actual = train_model(config, tmp_path / "actual", "cpu", "float32")
    torch.testing.assert_close(actual.networks.state_dict(), expected.networks.state_dict(), rtol=0, atol=0)
    assert actual.manifest.thresholds == expected.manifest.thresholds


def test_full_precision_restores_tf32_when_the_last_overlapping_block_exits():
    first = torch_state.full_precision()
    first.__enter__()
    with torch_state.full_precision():
        first.__exit__(None, None, None)
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_autocast_sees_updated_weights_inside_an_outer_autocast():
    layer = torch.nn.Linear(1, 1, bias=False)
    outputs = []
    with torch.autocast("cpu", torch.bfloat16):
        for weight in (1.0, 2.0):
            torch.nn.init.constant_(layer.weight, weight)
            with torch_state.autocast(torch.device("cpu"), torch.bfloat16):
                outputs.append(layer(torch.ones(1, 1)).item())
    assert outputs == [1, 2]
