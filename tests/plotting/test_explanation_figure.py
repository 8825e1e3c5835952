from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.colors import to_hex

from gcm.analysis.testset_index import TestSetIndex
from gcm.inference.explanation import RETRIEVAL_NOTICE
from gcm.plotting.explanation_figure import build_explanation_figure
from gcm.plotting.style import SEEN_COLOR, UNSEEN_COLOR


@pytest.mark.parametrize(("run", "prefix"), [("run_without_renderer", "retrieved for"), ("mnist", "as")])
def test_export_captions_state_whether_images_are_retrieved(request, run, prefix):
    test_set = TestSetIndex(request.getfixturevalue(run))
    explanation = test_set.explain_sample(test_set.find_default_index())
    target = explanation.ranked_classes[-1]
    figure = build_explanation_figure(explanation.build_figure_data(target))
    titles = [" ".join(axes.get_title().split()).removesuffix(" (nearest)") for axes in figure.axes if axes.images]
    assert titles[1] == f"{prefix} {target}"
    assert titles[-len(explanation.displayed_classes) :] == [
        f"{prefix} {name}" for name in explanation.displayed_classes
    ]
    assert (RETRIEVAL_NOTICE in explanation.to_html()) == (run == "run_without_renderer")


def test_export_renders_target_with_boldness(mnist):
    renderer = Mock(render=lambda _, attributes, prior, boldness: np.full((1, len(attributes), 28, 28, 1), boldness))
    explanation = replace(mnist.explain(np.pad(np.eye(20), 4)), renderer=renderer)
    data = explanation.build_figure_data("7", boldness=2)
    assert (data.target[0] == 2).all()
    assert data.title == "Model mnist, boldness 2"


def test_export_names_model_and_colors_seen_class_as_seen(colored_digits):
    test_set = TestSetIndex(colored_digits)
    explanation = replace(test_set.explain_sample(test_set.find_default_index()), verdict="unseen")
    assert explanation.nearest_class in explanation.seen_classes
    figure = build_explanation_figure(explanation.build_figure_data())
    expected = [
        SEEN_COLOR if name in explanation.seen_classes else UNSEEN_COLOR for name in explanation.displayed_classes
    ]
    assert [to_hex(axes.spines["top"].get_edgecolor()) for axes in figure.axes[-len(expected) :]] == expected
    assert to_hex(figure.axes[3].patches[0].get_facecolor()) == SEEN_COLOR
    assert figure.get_supxlabel() == "Model colored-digits"
