import numpy as np
import pytest

from gcm.config.presets import build_config
from gcm.errors import GcmError
from gcm.models.pixel_gcm import PixelGcm


@pytest.mark.slow
def test_surrogate_is_more_accurate_than_class_means(surrogate_run):
    test = surrogate_run.compute_outputs(surrogate_run.load_dataset().test.inputs[:200])
    generated = test.embed_generated(test.z, surrogate_run.networks.attributes)
    error, baseline_error = (
        (estimate - generated).norm(dim=2).mean() for estimate in (test.counterfactual_embeddings, generated.mean(0))
    )
    assert 0 < error < 0.75 * baseline_error


@pytest.mark.slow
def test_predict_with_surrogate_generates_no_image(surrogate_run, monkeypatch):
    monkeypatch.delattr(PixelGcm, "_decode_logits")
    test = surrogate_run.load_dataset().test[:200]
    nearest_classes = [
        min(prediction.distances, key=prediction.distances.get) for prediction in surrogate_run.predict(test.inputs)
    ]
    seen_indices = np.flatnonzero(test.labels < len(surrogate_run.classes))
    assert sum(
        nearest_classes[index] == surrogate_run.classes[test.labels[index]] for index in seen_indices
    ) > 0.9 * len(seen_indices)


def test_surrogate_is_opt_in_and_requires_pixel_gcm():
    assert build_config("colored-digits").shortcut_pictures == 0
    assert build_config("colored-digits", shortcut_pictures=100).shortcut_pictures == 100
    assert build_config("colored-digits", gcm="feature").shortcut_pictures == 0
    with pytest.raises(GcmError, match="--shortcut-pictures 0"):
        build_config("cifar10", shortcut_pictures=100)
