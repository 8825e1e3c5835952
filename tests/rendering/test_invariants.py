import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import gcm
from gcm.config.presets import build_config
from gcm.training.run import train_model
from gcm.utils.files import read_json, write_json
from gcm.utils.paths import get_resource_directory


def read_bundled_images(name):
    return np.stack(
        [np.asarray(Image.open(path)) for path in sorted((get_resource_directory("assets") / name).iterdir())]
    )


@pytest.mark.slow
@pytest.mark.parametrize("fixture_name", ["cifar10", "mnist", "run_without_renderer"])
def test_counterfactuals_do_not_depend_on_thresholds(request, tmp_path, fixture_name):
    original = request.getfixturevalue(fixture_name)
    images = read_bundled_images("mnist" if fixture_name == "mnist" else "cifar10")[5:7]
    expected = gcm.load(original.directory, "cpu", "float32").counterfactuals(images)
    manifest_path = shutil.copytree(original.directory, tmp_path / "run") / "model.json"
    manifest = read_json(manifest_path)
    for threshold, verdict in ((-1e3, "unseen"), (1e3, "seen")):
        write_json(manifest_path, manifest | {"thresholds": dict.fromkeys(manifest["thresholds"], threshold)})
        model = gcm.load(manifest_path.parent, "cpu", "float32")
        assert {prediction.verdict for prediction in model.predict(images)} == {verdict}
        assert model.counterfactuals(images).tobytes() == expected.tobytes()


@pytest.mark.slow
def test_flow_renderer_changes_an_accepted_unseen_source(cifar10):
    trucks = read_bundled_images("cifar10")[[11, 14]]
    ships = cifar10.counterfactuals(trucks, np.eye(6)[[cifar10.classes.index("ship")]])[:, 0]
    assert "ship" in {prediction.label for prediction in cifar10.predict(trucks)}
    assert np.abs(ships.astype(int) - trucks).mean((1, 2, 3)).min() > 15


def test_retrieval_returns_the_exemplar_nearest_to_each_counterfactual(run_without_renderer):
    model = run_without_renderer
    inputs = model.load_dataset().test.inputs[:20]
    counterfactuals = model.compute_outputs(inputs).counterfactual_embeddings
    distances = torch.linalg.norm(counterfactuals[:, :, None] - model.renderer.embeddings, dim=3)
    retrieved = model.counterfactuals(inputs)
    assert np.array_equal(retrieved, model.renderer.images[distances.argmin(2)])


def test_retrieval_never_returns_the_source(run_without_renderer):
    sources = run_without_renderer.renderer.images[:30]
    assert not (run_without_renderer.counterfactuals(sources) == sources[:, None]).all((2, 3, 4)).any()


@pytest.mark.slow
def test_retrieval_keeps_the_style_of_the_source(tmp_path):
    """Each feature vector is the sum of one of 4 class vectors and one of 5 style vectors."""
    generator = np.random.default_rng(0)
    class_vectors, style_vectors = np.split(generator.normal(size=(9, 64)), [4])
    labels = np.arange(200) % 4
    features = 2 * class_vectors[labels] + style_vectors[np.arange(200) % 5] + generator.normal(0, 0.1, (200, 64))
    np.savez(tmp_path / "data.npz", x=features, y=labels)
    config = build_config(str(tmp_path / "data.npz"), "quick")
    model = train_model(config, tmp_path / "run", "cpu")

    combinations = model.compute_outputs(
        (2 * class_vectors[:, None] + style_vectors).reshape(20, 64).astype(np.float32)
    )
    indices = model.renderer.find_nearest(combinations[:5], model.networks.attributes)
    retrieved_combinations = torch.cdist(model.renderer.embeddings[indices], combinations.embeddings).argmin(2)
    assert retrieved_combinations.tolist() == np.arange(20).reshape(4, 5).T.tolist()
