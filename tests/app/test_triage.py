"""Checks the Triage page without a browser."""

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from gcm.utils.paths import get_resource_directory

pytestmark = pytest.mark.slow


def get_summary(app):
    (summary,) = [html.proto.body for html in app.get("html") if 'class="triage-summary"' in html.proto.body]
    return summary


def test_visitor_filters_sample_batch_and_switches_model(monkeypatch, cifar10):
    monkeypatch.setattr(type(st.context), "cookies", {})
    monkeypatch.setattr(type(st.context), "headers", {"Host": "example.org"})
    app = AppTest.from_file(get_resource_directory("app") / "main.py", default_timeout=300)
    app.query_params.update(batch="unknown", results="images")
    app.switch_page("views/triage.py").run()
    assert "not available" in app.warning[0].value
    assert not app.text_input  # Only the owner can name a directory.

    next(button for button in app.button if "sample batch" in button.label).click().run()
    assert "of 300 images rejected" in get_summary(app)
    app.button("open_group_1").click().run()
    assert any("owner link" in markdown.value for markdown in app.markdown)
    app.selectbox("verdict").select("seen").run()
    assert app.info[0].value == "No image matches these filters."

    app.selectbox("model_choice").select("cifar10").run()
    assert "of 20 images rejected" in get_summary(app)
    assert f"{cifar10.threshold:.3f}" in get_summary(app)
    assert not app.exception
