import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import mahalanobis
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch import tensor

from gcm.analysis.testset_index import TestSetIndex
from gcm.data.dataset import compute_content_hashes
from gcm.data.loading import load_bundled_inputs
from gcm.data.task import Task
from gcm.evaluation.calibration import fit_gates
from gcm.evidence import Evidence
from gcm.gates import _rejection_tests, class_mean, find_gate, get_all_gates, max_logit, neighbours, openmax, softmax


def test_softmax_and_max_logit_scores_match_worked_example():
    evidence = SimpleNamespace(logits=tensor([[1.0, 6, 3]]).log())
    assert softmax.score(evidence, {}).item() == pytest.approx(math.log(0.4 / 0.6))
    assert max_logit.score(evidence, {}).item() == pytest.approx(-math.log(6))


def test_class_mean_score_matches_worked_example():
    networks = SimpleNamespace(seen_class_count=2, task=Task.OPEN_SET, gcm=SimpleNamespace(z_size=1))
    train = SimpleNamespace(
        embeddings=tensor([[0.0], [2], [9]]), networks=networks, generate_embeddings=lambda z: torch.ones(1, 2, 1)
    )
    state = class_mean.fit(train, tensor([0, 0, 1]))
    evidence = Evidence(networks, np.zeros((1, 1)))
    evidence.embeddings = tensor([[3.0]])
    for surplus, distances in ((1, [2, 6]), (2, [4, 6])):  # The class means are 1 and 9.
        networks.config = SimpleNamespace(surplus=surplus)
        assert class_mean.score(evidence, state).item() == pytest.approx(min(distances) / np.mean(distances))


def test_neighbors_score_matches_scikit_learn():
    features, queries = np.random.default_rng(0).normal(size=(2, 40, 6)).astype(np.float32)
    state = neighbours.fit(SimpleNamespace(features=tensor(features)), None)
    bank = normalize(state["bank"].numpy())  # The reference searches the quantized bank too.
    expected = NearestNeighbors(n_neighbors=5).fit(bank).kneighbors(normalize(queries))[0][:, -1]
    actual = neighbours.score(SimpleNamespace(features=tensor(queries)), state)
    assert actual.numpy() == pytest.approx(expected, abs=1e-5)


def test_neighbors_fit_quantizes_features_to_nearest_int8():
    features = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    bank = neighbours.fit(SimpleNamespace(features=tensor(features)), None)["bank"]
    assert bank.dtype == torch.int8
    assert bank.numpy() == pytest.approx(127 * normalize(features, "max"), abs=0.5)


def test_openmax_score_matches_scipy_weibull():
    state = {"means": tensor([[7.0, 2], [0, 10]]), "shape": tensor([2.0, 3]), "scale": tensor([4.0, 9])}
    state["revised_class_count"] = tensor(3)
    first_weight = stats.weibull_min(2, scale=4).cdf(3)
    second_weight = stats.weibull_min(3, scale=9).cdf(math.hypot(4, 8))
    revised_logits = [4 * (1 - first_weight), 2 * (1 - second_weight * 2 / 3)]
    score = openmax.score(SimpleNamespace(logits=tensor([[4.0, 2]])), state)
    assert score.item() == pytest.approx(6 - sum(revised_logits) - max(revised_logits), abs=1e-5)


def test_fit_weibull_matches_scipy_and_accepts_equal_values():
    values = stats.weibull_min(4, scale=3).rvs(20, random_state=0)
    shape, _, scale = stats.weibull_min.fit(values, floc=0)
    assert openmax.fit_weibull(values) == pytest.approx((shape, scale), rel=1e-4)
    assert openmax.fit_weibull(np.full(3, 2.0)) == (openmax.MAX_WEIBULL_SHAPE, 2)


def test_rejection_tests_match_scipy_and_reject_on_either_statistic():
    y = np.random.default_rng(0).normal(size=(200, 3)) @ [[2, 1, 0], [0, 1, 0], [1, 0, 3]]
    labels = np.arange(200) % 2
    query = np.array([1.0, -2, 0.5])
    class_samples = [y[labels == label] for label in (0, 1)]
    expected = min(
        mahalanobis(query, samples.mean(0), np.linalg.inv(np.cov(samples.T, bias=True))) ** 2
        for samples in class_samples
    )
    state = _rejection_tests.fit_gaussians(tensor(y).float(), tensor(labels))
    actual = _rejection_tests.compute_mahalanobis(tensor(query).float()[None], state)
    assert actual.item() == pytest.approx(expected, rel=1e-3)  # The gate adds 1e-4 to each variance.
    identity_gcm = SimpleNamespace(infer_posteriors=lambda y: (None, SimpleNamespace(mean=y)))
    inferred_y = tensor([[0.0, 0, 0], [0, 0, 0], [50, 0, 0]])
    state["error_cutoff"] = tensor(4.0)
    scores = _rejection_tests.score_tests(identity_gcm, inferred_y, tensor([2.0, 12, 2]), state)
    assert (scores > 1).tolist() == [False, True, True]


@pytest.fixture(scope="module")
def bundled_test_sets(mnist, colored_digits):
    """Each bundled digit model, with the outputs and the labels of its bundled test images."""
    test_sets = []
    for model in (mnist, colored_digits):
        inputs = load_bundled_inputs(model.config.data_spec)[::4]
        scores = TestSetIndex(model).scores
        labels_by_hash = dict(zip(scores.content_hashes.tolist(), scores.labels.tolist(), strict=True))
        labels = np.array([labels_by_hash.get(key, -1) for key in compute_content_hashes(inputs).tolist()])
        test_sets.append((model, model.compute_outputs(inputs[labels >= 0]), labels[labels >= 0]))
    return test_sets


def get_gate_state(model, gate, evidence, labels):
    """Returns the stored state. A gate that is newer than `model` is fitted on the seen samples of `evidence`."""
    if gate in model.gate_states:
        return model.gate_states[gate]
    seen_indices = np.flatnonzero(labels < len(model.seen_classes))
    return fit_gates(evidence[seen_indices], tensor(labels[seen_indices]), [gate])[gate]


@pytest.mark.slow
@pytest.mark.parametrize("gate", get_all_gates())
def test_gate_score_is_higher_for_unseen_samples(bundled_test_sets, gate):
    spec = find_gate(gate)
    model, evidence, labels = next(entry for entry in bundled_test_sets if spec.is_applicable(entry[0].networks))
    scores = spec.score(evidence, get_gate_state(model, gate, evidence, labels))
    assert roc_auc_score(labels >= len(model.seen_classes), scores) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("gate", get_all_gates())
def test_gate_score_is_independent_of_batch(digits_run, feature_run, gate):
    model = digits_run if gate in digits_run.gate_states else feature_run
    inputs = model.load_dataset().test.inputs[:70]
    batched, single = (model.compute_scores(model.compute_outputs(batch), gate)[-1] for batch in (inputs, inputs[-1:]))
    assert single.item() == pytest.approx(batched.item(), rel=1e-3, abs=1e-4)
