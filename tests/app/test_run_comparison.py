"""Tests of the Train page's comparison of two runs, without a browser."""

import re
import shutil
from dataclasses import replace
from html import escape

import pytest

import access
from gcm import checkpoint
from gcm.utils.paths import get_runs_directory
from tests.app.test_page_values import local_request, run_page  # noqa: F401

pytestmark = pytest.mark.slow


def read_html(app):
    return "".join(element.proto.body for element in app.get("html"))


def read_captions(app):
    return " ".join(caption.value for caption in app.caption)


def test_comparison_follows_the_view(mnist, colored_digits):
    app = run_page("train")
    assert set(re.findall(r'class="different"[^>]*><td>(\w+)', read_html(app))) >= {"beta", "nu", "swap"}
    assert "the same real images" in read_captions(app)
    assert f"{mnist.manifest.report['metrics']['macro_f1']:.1%}" in [metric.value for metric in app.metric]
    app.selectbox("right").select("colored-digits").run()
    assert app.session_state.view["right"] == "colored-digits"
    assert "not comparable" in read_captions(app)
    assert f"as {colored_digits.classes[-1]}" in read_html(app)
    app.selectbox("selected_run").select("mnist (bundled)").run()
    assert "right" not in app.session_state.view
    assert app.selectbox("selected_run").value == "mnist (bundled)"
    app.session_state.view["left"] = "mnist-entangled"  # As a link from another page does.
    assert app.run().selectbox("left").value == "mnist-entangled"
    assert not app.exception


def test_comparison_refuses_a_run_that_the_session_may_not_open(empty_directories):
    directory = shutil.copytree(checkpoint.find_run_directory("mnist"), get_runs_directory() / "confidential")
    checkpoint.save_config(directory, replace(checkpoint.load_config(directory), dataset=str(directory / "scans")))
    app = run_page("train", left="confidential", right=str(directory))
    assert len(app.warning) == 2
    assert (app.selectbox("left").value, app.selectbox("right").value) == ("mnist", "mnist-entangled")
    assert "scans" not in read_html(app)


def test_comparison_labels_retrieved_images_and_escapes_class_names(run_without_renderer, feature_run, monkeypatch):
    monkeypatch.setattr(access, "get_role", lambda: access.Role.OWNER)
    app = run_page("train", left=str(run_without_renderer.directory), right=str(feature_run.directory))
    assert not (*app.warning, *app.error)
    assert read_captions(app).count("nearest real image is retrieved") == 2
    assert all(f">for {escape(name)}<" in read_html(app) for name in run_without_renderer.classes)
    assert str(feature_run.config.dataset) not in read_html(app)
