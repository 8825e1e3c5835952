import numpy as np
import pytest

from gcm.analysis import boundaries
from gcm.analysis.boundaries import LinearBoundary, compare_boundaries, find_nearest_seen_class, project_onto_normals
from gcm.analysis.testset_index import TestSetIndex
from gcm.errors import GcmError


@pytest.fixture(scope="module")
def test_set(colored_digits):
    return TestSetIndex(colored_digits)


def test_linear_boundary_bisects_the_gap():
    boundary = LinearBoundary.fit(np.array([[0.0, 1], [0, -1]]), np.array([[6.0, 1], [6, -1], [9, 0]]))
    assert boundary.normal == pytest.approx([1, 0], abs=1e-3)
    assert boundary.offset == pytest.approx(-3, abs=1e-2)


def test_project_onto_normals_preserves_margins():
    rng = np.random.default_rng(0)
    fitted_seen, seen, unseen, first, second = (rng.normal(mean, 1, (30, 8)) for mean in (0, 0, 1, 1, 2))
    generated = {"first": first, "second": second}
    for name, panel in project_onto_normals(fitted_seen, generated, seen, unseen).items():
        expected = LinearBoundary.fit(fitted_seen, generated[name])
        assert panel.boundary.compute_margins(panel.seen) == pytest.approx(expected.compute_margins(seen))
        assert panel.boundary.compute_margins(panel.unseen) == pytest.approx(expected.compute_margins(unseen))


def test_displaced_generated_samples_give_imbalanced_boundary():
    def build_points(*positions):
        return np.array([[position, 0.0, 0.0] for position in positions])

    generated = {"displaced": build_points(10), "exact": build_points(4)}
    panels = project_onto_normals(build_points(0), generated, build_points(-1, 1), build_points(3, 3, 4, 6))
    outcomes = {name: (panel.seen_accuracy, panel.unseen_accuracy, panel.position) for name, panel in panels.items()}
    # The boundaries are at 5 and 2, and the real means at 0 and 4.
    assert outcomes["displaced"] == pytest.approx((1, 1 / 4, 5 / 4), abs=1e-2)
    assert outcomes["exact"] == pytest.approx((1, 1, 2 / 4), abs=1e-2)


def test_compare_boundaries_fits_no_evaluated_or_unseen_sample(test_set, monkeypatch):
    requests = []
    compute_outputs = test_set.compute_outputs
    monkeypatch.setattr(
        test_set, "compute_outputs", lambda indices: requests.append(indices) or compute_outputs(indices)
    )
    panels = compare_boundaries(test_set, "red 9", "red 0")
    sources, fitted, evaluated, unseen = (set(indices.tolist()) for indices in requests)
    assert not (sources | fitted) & (evaluated | unseen)
    assert test_set.scores.is_seen[list(sources)].all()
    assert {test_set.get_true_class(index) for index in fitted | evaluated} == {"red 9"}
    assert {test_set.get_true_class(index) for index in unseen} == {"red 0"}
    assert not np.allclose(panels["prior"].generated, panels["counterfactual"].generated)
    for panel in panels.values():
        assert (len(panel.seen), len(panel.unseen)) == (len(evaluated), len(unseen))
        assert min(panel.seen_accuracy, panel.unseen_accuracy) > 0.8


def test_compare_boundaries_raises_without_samples_or_attributes(test_set, mnist, monkeypatch):
    with pytest.raises(GcmError, match="open-set model"):
        compare_boundaries(TestSetIndex(mnist), "2", "0")
    monkeypatch.setattr(boundaries, "MIN_SEEN_SAMPLES", 1000)
    with pytest.raises(GcmError, match="1000 test samples of 'red 9'"):
        compare_boundaries(test_set, "red 9", "red 0")


def test_nearest_seen_class_shares_an_attribute(colored_digits):
    color, digit = find_nearest_seen_class(colored_digits, "green 4").split()
    assert (color == "green") != (digit == "4")
