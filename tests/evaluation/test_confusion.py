import numpy as np
import pytest

from gcm.evaluation.confusion import build_class_confusion
from gcm.evaluation.curves import compute_zoom_limits
from gcm.evaluation.scores import Scores


def test_build_class_confusion_has_a_row_for_each_unseen_class():
    scores = Scores(
        seen_class_count=2,
        content_hashes=np.arange(6),
        labels=np.array([0, 1, 1, 2, 2, 3]),
        expert_predictions={"seen": np.array([0, 0, 1, 1, 0, 0])},
        gate_scores={"counterfactual": np.array([0.1, 0.2, 0.9, 0.3, 0.8, 0.7])},
    )
    confusion = build_class_confusion(scores, "counterfactual", 0.5, list("abcd"))
    assert confusion.column_names == ["a", "b", "unseen"]
    assert [(row.name, row.correct_column) for row in confusion.rows] == [("a", 0), ("b", 1), ("c", 2), ("d", 2)]
    assert confusion.counts.tolist() == [[1, 0, 0], [1, 0, 1], [0, 1, 1], [0, 0, 1]]
    assert confusion.find_indices(2, 1).tolist() == [3]


def test_compute_zoom_limits_surrounds_the_ideal_corner():
    """Each knee is 0.05 from the corner, so the span is 0.2, with a padding of 0.004."""
    rising = (np.array([0, 0.03, 1]), np.array([0, 0.96, 1]))
    falling = (np.array([0, 0.97, 1]), np.array([1, 0.96, 0]))
    assert np.ravel(compute_zoom_limits({"a": rising}, "a")) == pytest.approx([-0.004, 0.204, 0.796, 1.004])
    assert np.ravel(compute_zoom_limits({"a": falling}, "a")) == pytest.approx([0.796, 1.004, 0.796, 1.004])
