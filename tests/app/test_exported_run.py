"""Opens every page on an exported run, with an empty GCM_HOME and no data."""

import re

import pytest
import streamlit as st
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

import access
import cache
from access import Role
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.sharing import SHARED_RUNS_VARIABLE, share_runs
from gcm.export.run_archive import export_run
from gcm.utils.paths import get_resource_directory, get_runs_directory
from scripts.browser import wait_for_page_idle
from session import USER_SAMPLE_ID, UserImage
from tests.helpers import generate_colored_noise

pytestmark = pytest.mark.slow

APP_DIRECTORY = get_resource_directory("app")
PAGE_NAMES = sorted(path.stem for path in (APP_DIRECTORY / "views").glob("[!_]*.py"))


@pytest.fixture(scope="module")
def exported_runs(tmp_path_factory, backbone_run, feature_run):
    directory = tmp_path_factory.mktemp("exported")
    for name, model in {"photos": backbone_run, "features": feature_run}.items():
        export_run(TestSetIndex(model), directory / f"{name}.zip")
    return directory


@pytest.fixture
def set_role(monkeypatch, empty_directories):
    """AppTest has no HTTP request, from which the role would follow."""
    monkeypatch.setattr(type(st.context), "cookies", {})
    monkeypatch.setattr(type(st.context), "headers", {"Host": "localhost"})
    monkeypatch.setenv(SHARED_RUNS_VARIABLE, "")
    return lambda role: monkeypatch.setattr(access, "get_role", lambda: role)


def run_page(page_name, model, session_state=(), **parameters):
    """Fails the test if the page shows an error, or falls back to another model."""
    app = AppTest.from_file(APP_DIRECTORY / "main.py", default_timeout=300)
    app.query_params.update(model=str(model), **parameters)
    for key, value in dict(session_state).items():
        app.session_state[key] = value
    app.switch_page(f"views/{page_name}.py").run()
    assert [element.value for element in (*app.exception, *app.error)] == [], page_name
    assert checkpoint.is_imported(app.session_state.session_context.model.directory)
    return app


@pytest.mark.parametrize("name", ["photos", "features"])
def test_every_page_opens_without_data(exported_runs, set_role, name):
    set_role(Role.OWNER)
    apps = {page_name: run_page(page_name, exported_runs / f"{name}.zip", map="PCA") for page_name in PAGE_NAMES}
    assert not apps["explore"].session_state.session_context.has_image
    assert any("exported without" in caption.value for caption in apps["explore"].caption)
    assert apps["gate"].get("plotly_chart")
    assert apps["embeddings"].get("plotly_chart")
    assert apps["method"].latex


def test_run_without_images_opens_on_upload_and_stays_listed(exported_runs, set_role):
    set_role(Role.OWNER)
    app = run_page("explore", exported_runs / "photos.zip")
    assert app.session_state.source == "Upload"
    app.selectbox("model_choice").select("mnist").run()
    assert str(exported_runs / "photos.zip") in app.selectbox("model_choice").options


@pytest.mark.parametrize("page_name", ["explore", "embeddings", "heatmaps", "method"])
def test_upload_is_explained_without_data(exported_runs, set_role, backbone_run, page_name):
    set_role(Role.OWNER)
    image = generate_colored_noise([0])[0]
    state = {"user_image": UserImage("upload", image)}
    app = run_page(page_name, exported_runs / "photos.zip", state, sample=USER_SAMPLE_ID, map="PCA")
    assert app.session_state.session_context.explanation.distances == backbone_run.explain(image).distances


def test_owner_relocates_data_in_the_app(exported_runs, set_role, backbone_run, tmp_path):
    set_role(Role.OWNER)
    app = run_page("explore", exported_runs / "photos.zip")

    def submit_path(path):
        next(field for field in app.text_input if field.label == "Path of the data set").set_value(str(path))
        next(button for button in app.button if button.label == "Use this data").click().run()

    submit_path(tmp_path / "typo")
    assert "There is no file" in app.error[0].value
    submit_path(backbone_run.config.dataset)
    assert not app.exception
    assert app.session_state.session_context.has_image


def test_imported_run_is_private_until_shared(exported_runs, set_role, mnist):
    get_runs_directory().mkdir(parents=True)
    export_run(TestSetIndex(mnist), get_runs_directory() / "digits.zip")
    for role in Role:
        set_role(role)
        assert ("digits.zip" in cache.list_model_directories()) == (role is Role.OWNER)
    share_runs([str(exported_runs / "photos.zip")])
    set_role(Role.VISITOR)
    app = run_page("explore", "photos")
    assert not app.text_input
    assert "digits.zip" not in cache.list_model_directories()


def test_owner_uploads_zip_and_downloads_demo(server, new_page, backbone_run, tmp_path):
    export_run(TestSetIndex(backbone_run), tmp_path / "received.zip", include_images=True)
    page = new_page(f"{server}/train")
    try:
        page.locator(".st-key-run_upload input").set_input_files(tmp_path / "received.zip")
        expect(page).to_have_url(re.compile(r"model=received\.zip"))
        for has_images in (False, True):
            if has_images:
                page.get_by_text("Include this run's images").click()
            wait_for_page_idle(page)
            with page.expect_download() as download:
                page.get_by_role("button", name="Interactive demo").click()
            assert (b"data:image/webp" in download.value.path().read_bytes()) == has_images
    finally:
        (get_runs_directory() / "received.zip").unlink(missing_ok=True)
