import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from gcm.evaluation import bootstrap

SAMPLE_COUNT = 300
SEEN_CLASS_COUNT = 3


@pytest.fixture
def labels():
    return np.random.default_rng(0).integers(5, size=SAMPLE_COUNT)


@pytest.fixture
def predictions(labels):
    generator = np.random.default_rng(1)
    return np.where(generator.random(SAMPLE_COUNT) < 0.7, labels, generator.integers(6, size=SAMPLE_COUNT))


@pytest.fixture
def counts(labels):
    return next(bootstrap.sample_count_batches(labels))[:5]


def make_scores(is_seen, seed):
    """Rounded, so that some scores are equal."""
    return (np.random.default_rng(seed).normal(size=len(is_seen)) + ~is_seen).round(1)


def test_resamples_keep_the_size_of_each_stratum(labels):
    counts = np.concatenate(list(bootstrap.sample_count_batches(labels)))
    assert len(np.unique(counts, axis=0)) == bootstrap.RESAMPLE_COUNT
    assert (counts @ np.eye(5)[labels] == np.bincount(labels)).all()
    assert counts.mean(0) == pytest.approx(1, abs=0.15)


def test_auroc_statistic_matches_scikit_learn(labels, counts):
    is_seen = labels < SEEN_CLASS_COUNT
    scores = make_scores(is_seen, 2)
    expected = [roc_auc_score(~is_seen, scores, sample_weight=row) for row in counts]
    assert bootstrap.build_auroc_statistic(scores, is_seen)(counts) == pytest.approx(expected)


def test_macro_f1_statistic_matches_scikit_learn(labels, predictions, counts):
    expected = [f1_score(labels.repeat(row), predictions.repeat(row), average="macro") for row in counts.astype(int)]
    assert bootstrap.build_macro_f1_statistic(labels, predictions)(counts) == pytest.approx(expected)


def test_harmonic_mean_statistic_matches_scikit_learn(labels, predictions, counts):
    recalls = [recall_score(labels, predictions, labels=range(5), average=None, sample_weight=row) for row in counts]
    expected = [stats.hmean([row[:SEEN_CLASS_COUNT].mean(), row[SEEN_CLASS_COUNT:].mean()]) for row in recalls]
    statistic = bootstrap.build_harmonic_mean_statistic(labels, predictions, SEEN_CLASS_COUNT)
    assert statistic(counts) == pytest.approx(expected)


def test_intervals_match_scipy_bootstrap(labels):
    is_seen = labels < SEEN_CLASS_COUNT
    reference = make_scores(is_seen, 2)
    other = reference + make_scores(is_seen, 3) / 2

    def compute_auroc_and_difference(seen_indices, unseen_indices, axis):
        first, second = (
            stats.mannwhitneyu(scores[unseen_indices], scores[seen_indices], axis=axis).statistic
            for scores in (reference, other)
        )
        return np.stack([second, second - first]) / (is_seen.sum() * (~is_seen).sum())

    sides = (np.flatnonzero(is_seen), np.flatnonzero(~is_seen))
    result = stats.bootstrap(sides, compute_auroc_and_difference, n_resamples=2000, method="percentile", rng=0)
    expected = np.array(result.confidence_interval).T
    statistics = {
        "reference": bootstrap.build_auroc_statistic(reference, is_seen),
        "other": bootstrap.build_auroc_statistic(other, is_seen),
    }
    estimates = bootstrap.compute_estimates(statistics, "reference", is_seen)
    # The Monte Carlo error of a difference between two such quantiles is about 0.1 standard errors.
    tolerances = 0.3 * result.standard_error
    assert estimates["other"]["value"] == pytest.approx(roc_auc_score(~is_seen, other))
    assert estimates["other"]["interval"] == pytest.approx(expected[0], abs=tolerances[0])
    assert estimates["other"]["difference_interval"] == pytest.approx(expected[1], abs=tolerances[1])
    assert bootstrap.compute_estimates(statistics, "reference", is_seen) == estimates
