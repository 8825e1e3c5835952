"""Checks the values that pages state, without a browser."""

import re

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from gcm.analysis.triage.batch import TriageBatch
from gcm.analysis.triage.files import list_uploaded_files
from gcm.data.images import to_pil_image
from gcm.data.loading import load_bundled_inputs
from gcm.inference.explanation import Explanation
from gcm.plotting.grids import encode_png
from gcm.utils.paths import get_resource_directory
from session import USER_SAMPLE_ID, UserImage
from triage_store import get_store

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def local_request(monkeypatch):
    """AppTest has no HTTP request, so the cookies and headers that the access policy reads would be mocks."""
    monkeypatch.setattr(type(st.context), "cookies", {})
    monkeypatch.setattr(type(st.context), "headers", {"Host": "localhost"})


def run_page(page_name, session_state=(), **query_parameters):
    app = AppTest.from_file(get_resource_directory("app") / "main.py", default_timeout=300)
    app.query_params.update(query_parameters)
    for key, value in dict(session_state).items():
        app.session_state[key] = value
    app.switch_page(f"views/{page_name}.py").run()
    assert not app.exception
    return app


def test_method_shows_the_rule_that_gave_the_verdict():
    formulas = [latex.value for latex in run_page("method", model="colored-digits").latex]
    assert any("d_{min}^{seen} / d_{min}^{unseen}" in formula for formula in formulas)
    assert not any("U^K / S^K" in formula for formula in formulas)


def test_raising_a_color_slider_lowers_the_other_colors():
    app = run_page("explore", model="colored-digits", target="red 3", panel="attributes")
    next(slider for slider in app.slider if slider.label == "yellow").set_value(1.0).run()
    assert {slider.label for slider in app.slider if slider.value == 1} == {"digit 3", "yellow"}


def test_train_states_the_reported_probe_accuracy(mnist):
    app = run_page("train")
    app.selectbox("selected_run").select("mnist (bundled)").run()
    (caption,) = [caption.value for caption in app.caption if "a probe predicts" in caption.value]
    assert f"{mnist.manifest.report['metrics']['z_probe']:.1%}" in caption


def test_embeddings_counts_unfaithful_swaps():
    captions = [caption.value for caption in run_page("embeddings", model="mnist-entangled").caption]
    ((unfaithful_count, swap_count),) = re.findall(r"\((\d+) of (\d+) swaps\)", " ".join(captions))
    assert int(unfaithful_count) > int(swap_count) / 2


def get_verdict_html(app):
    (html,) = [element.proto.body for element in app.get("html") if 'class="verdict' in element.proto.body]
    return html


def test_explore_marks_clear_borderline_and_wrong_verdicts(mnist):
    test_set = TestSetIndex(mnist)
    for sample_filter, expected_marks in (
        (SampleFilter.SEEN, {"borderline": False, "wrong": False}),
        (SampleFilter.BORDERLINE, {"borderline": True}),
        (SampleFilter.FALSE_ACCEPT, {"wrong": True}),
    ):
        index = test_set.filter_available(test_set.find_indices(sample_filter))[0]
        css_classes = get_verdict_html(run_page("explore", sample=test_set.sample_ids[index])).split('"')[1].split()
        assert {mark: mark in css_classes for mark in expected_marks} == expected_marks


def test_explore_opens_unseen_sample_on_nearest_class_and_renders_it_first(mnist, monkeypatch):
    test_set = TestSetIndex(mnist)
    index = test_set.filter_available(test_set.find_indices(SampleFilter.UNSEEN))[-1]
    (prediction,) = mnist.predict_preprocessed(test_set.get_sample(index).inputs)
    events = []
    render_attributes = Explanation.render_attributes

    def record_rendering(explanation, attributes, **options):
        events.append(f"render {len(attributes)}")
        return render_attributes(explanation, attributes, **options)

    monkeypatch.setattr(Explanation, "render_attributes", record_rendering)
    monkeypatch.setattr(st, "image", lambda *args, **kwargs: events.append("show"))
    app = run_page("explore", sample=test_set.sample_ids[index])
    assert app.session_state.view["target"] == min(prediction.distances, key=prediction.distances.get)
    assert events == ["render 1", "show", "show", "show", "render 5"]


def test_z_slider_edits_labeled_image_and_leaves_verdict():
    app = run_page("explore", panel="z")
    verdict_html = get_verdict_html(app)
    (original,) = app.image[0].proto.imgs
    slider = app.slider[0]
    slider.set_value(-2.0).run()
    (edited,) = app.image[0].proto.imgs
    assert app.session_state.view["z"] == f"{slider.label.removeprefix('Dimension ')}:-2.0"
    assert edited.url != original.url
    assert "The gate did not measure this image" in edited.caption
    assert get_verdict_html(app) == verdict_html
    next(button for button in app.button if button.label == "Reset z").click().run()
    assert app.image[0].proto.imgs[0] == original


@pytest.mark.parametrize(("name", "value"), [("z", "12:0"), ("z", "0:nan"), ("step", "0")])
def test_explore_resets_invalid_parameter(name, value):
    app = run_page("explore", panel="z", **{name: value})
    assert "does not exist here" in app.warning[0].value
    assert name not in app.session_state.view


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_every_page_gives_the_outlier_test_as_the_reason(mnist, cifar10):
    digits = load_bundled_inputs(mnist.config.data_spec)[:30]
    predictions = cifar10.predict(list(digits))
    index = next(
        index
        for index, prediction in enumerate(predictions)
        if min(prediction.distances.values()) < cifar10.threshold < prediction.score
    )
    files = list_uploaded_files([("digit.png", encode_png(to_pil_image(digits[index])))])
    state = {"user_image": UserImage("upload", files[0].open()), "browser_id": "outlier-browser"}
    batch_id = get_store().add_batch(TriageBatch("digit", files), cifar10, state["browser_id"], is_owner=False).id
    parameters = {"model": "cifar10", "sample": USER_SAMPLE_ID, "batch": batch_id, "verdict": "outlier"}
    explore, heatmaps, triage = (run_page(name, state, **parameters) for name in ("explore", "heatmaps", "triage"))
    assert "The outlier test rejects the image" in get_verdict_html(explore)
    assert ">digit.png<" in get_verdict_html(explore)
    assert "This score comes from the outlier test" in get_html(heatmaps)
    assert "The outlier test rejects 1. Borderline: 0." in get_html(triage)
    assert not triage.info  # The filter keeps the image.
