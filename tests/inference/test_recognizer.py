import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import gcm
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.loading import DataSpec, load_test_split
from gcm.utils.paths import get_resource_directory

SEVEN_PATH = get_resource_directory("assets") / "mnist" / "7.png"


@pytest.fixture(params=["mnist", "cifar10"])
def bundled(request):
    model = request.getfixturevalue(request.param)
    test_set = TestSetIndex(model)
    indices = list(test_set.bundled_samples)[:200]
    return model, test_set, indices, np.stack([test_set.get_image(index) for index in indices])


@pytest.mark.parametrize("name", checkpoint.list_bundled_models())
def test_bundled_model_reproduces_stored_scores(name):
    test_set = TestSetIndex(gcm.load(name, "cpu"))
    indices = list(test_set.bundled_samples)[:20]
    assert len(indices) == 20
    evidence = test_set.model.compute_outputs(np.stack([test_set.get_image(index) for index in indices]))
    for gate, stored in test_set.scores.gate_scores.items():
        assert test_set.model.compute_scores(evidence, gate).numpy() == pytest.approx(
            stored[indices], rel=5e-3, abs=1e-3
        )


def test_predict_verdict_follows_from_distances(bundled):
    model, _, _, images = bundled
    predictions = model.predict(images)
    assert {prediction.verdict for prediction in predictions} == {"seen", "unseen"}
    for prediction in predictions:
        assert list(prediction.distances) == model.classes
        assert prediction.score == min(prediction.distances.values())
        assert (
            (prediction.verdict == "unseen") == (prediction.score > prediction.threshold) == (prediction.label is None)
        )


@pytest.mark.slow
def test_predict_is_independent_of_batch(bundled):
    model, _, _, images = bundled
    batched = model.predict(images)[3]
    alone = model.explain(images[3])
    assert (alone.label, alone.distances) == (batched.label, pytest.approx(batched.distances, abs=1e-4))
    assert np.abs(model.counterfactuals(images[2:4])[1].astype(int) - alone.counterfactuals).mean() < 2


@pytest.mark.slow
def test_z_is_really_used(bundled):
    model, _, _, images = bundled
    explanations = [model.explain(image) for image in images[:5]]
    abducted_error = np.mean(
        [np.abs(explanation.counterfactuals.astype(int) - explanation.image).mean() for explanation in explanations]
    )
    prior_error = np.mean(
        [
            np.abs(np.array(list(explanation.displayed_prior_samples.values()), int) - explanation.image).mean()
            for explanation in explanations
        ]
    )
    assert abducted_error < 0.9 * prior_error
    for explanation in explanations:
        assert explanation.prior_distances != pytest.approx(explanation.distances, abs=0.005)


def test_predict_is_independent_of_input_type(mnist):
    image = Image.open(SEVEN_PATH)
    array = np.asarray(image)
    forms = [
        [SEVEN_PATH],
        str(SEVEN_PATH),
        [image],
        array,
        array[None],
        array[None, ..., None],
        array / 255,
        torch.tensor(array),
    ]
    assert all(mnist.predict(form) == mnist.predict(image) for form in forms)
    assert mnist.predict(image)[0].label == "7"
    assert mnist.predict([]) == []


def test_counterfactuals_accept_attribute_vectors(mnist):
    rendered = mnist.counterfactuals([SEVEN_PATH, SEVEN_PATH])
    assert (rendered.shape, rendered.dtype) == ((2, 6, 28, 28, 1), np.uint8)
    assert [prediction.label for prediction in mnist.predict(rendered[0])] == mnist.classes
    assert np.abs(mnist.counterfactuals(SEVEN_PATH, np.eye(6)[[4, 1]])[0].astype(int) - rendered[0, [4, 1]]).max() <= 1
    with pytest.raises(gcm.GcmError, match="rows of 6"):
        mnist.counterfactuals(SEVEN_PATH, attributes=[[1, 0]])


@pytest.mark.slow
def test_boldness_increases_distance_from_source(cifar10):
    photo = TestSetIndex(cifar10).get_image(TestSetIndex(cifar10).find_default_index())
    changes = [
        np.abs(cifar10.counterfactuals(photo, boldness=boldness).astype(int) - photo).mean() for boldness in (0, 1, 2)
    ]
    assert changes[0] < changes[1] < changes[2]
    with pytest.raises(gcm.GcmError, match="from 0 to 2"):
        cifar10.counterfactuals(photo, boldness=3)


def test_counterfactuals_retrieve_target_class_without_renderer(run_without_renderer):
    rendered = run_without_renderer.counterfactuals(load_test_split(DataSpec("svhn-subset")).inputs[:1])[0]
    assert not run_without_renderer.generates_images
    assert run_without_renderer.compute_outputs(rendered).logits.argmax(1).tolist() == list(range(6))


def test_explanation_renders_png_and_escapes_html(photo_run):
    explanation = photo_run.explain(load_test_split(DataSpec("svhn-subset")).inputs[0])
    assert explanation._repr_png_().startswith(b"\x89PNG")
    assert "<td>&lt;b&gt;</td>" in explanation.to_html()


@pytest.mark.parametrize("damage", ["truncate", "remove", "replace"])
@pytest.mark.parametrize("name", ["config.json", "model.json", "classifier.safetensors", "gates.safetensors"])
def test_load_names_damaged_file(digits_run, tmp_path, name, damage):
    file = shutil.copytree(digits_run.directory, tmp_path / "run") / name
    if damage == "remove":
        file.unlink()
    else:
        other = b"[1]" if file.suffix == ".json" else (file.parent / "cgdl.safetensors").read_bytes()
        file.write_bytes(file.read_bytes()[:90] if damage == "truncate" else other)
    with pytest.raises(gcm.GcmError, match=name):
        gcm.load(file.parent)


def test_load_rejects_newer_format(digits_run, tmp_path):
    file = shutil.copytree(digits_run.directory, tmp_path / "run") / "config.json"
    file.write_text(json.dumps({"format_version": checkpoint.FORMAT_VERSION + 1}))
    with pytest.raises(gcm.GcmError, match="upgrade"):
        gcm.load(file.parent)


@pytest.mark.parametrize("attributes", [[[1, 0, 0, 0, 0, 0], [1, 0]], ["7"] * 5 + ["seven"], {"7": 1}])
def test_counterfactuals_reject_malformed_attributes(mnist, attributes):
    with pytest.raises(gcm.GcmError, match="attributes must be rows of 6 numbers"):
        mnist.counterfactuals(SEVEN_PATH, attributes)
