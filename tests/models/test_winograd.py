import numpy as np
import pytest
import torch
from scipy.signal import correlate

from gcm.models import winograd


@pytest.mark.parametrize("size", [(1, 1), (4, 4), (7, 7), (8, 8), (5, 10)])
def test_convolve_tiles_matches_scipy(size):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 3, *size), np.float32)
    weight = rng.standard_normal((5, 3, 3, 3), np.float32)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = np.array([[correlate(image, kernel, "valid")[0] for kernel in weight] for image in padded])
    actual = winograd.convolve_tiles(torch.from_numpy(x), winograd.transform_filters(torch.from_numpy(weight)))
    assert actual.numpy() == pytest.approx(expected, abs=1e-4)


@torch.no_grad()
def test_winograd_conv_matches_direct_conv_after_weight_update(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    torch.manual_seed(0)
    layer = winograd.WinogradConv2d(winograd.MIN_CHANNEL_COUNT, 8, bias=True)
    x = torch.randn(winograd.MIN_TILE_COUNT, layer.in_channels, 4, 4)
    for _ in range(2):
        layer.reset_parameters()
        torch.testing.assert_close(layer(x)[:1], layer(x[:1]), atol=1e-4, rtol=0)
        assert layer.filter_cache is not None


def test_winograd_conv_gradients_match_direct_conv(monkeypatch):
    torch.manual_seed(0)
    layer = winograd.WinogradConv2d(winograd.MIN_CHANNEL_COUNT, 8, bias=True)
    x = torch.randn(winograd.MIN_TILE_COUNT, layer.in_channels, 7, 7, requires_grad=True)
    gradients = []
    for capability in ("AVX2", "AVX512"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda name=capability: name)
        gradients.append(torch.autograd.grad(layer(x).square().sum(), [x, layer.weight]))
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)
