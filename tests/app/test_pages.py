import re
import shutil
import tomllib

import pytest
from playwright.sync_api import expect

from gcm.analysis import projections
from gcm.data.task import Task
from gcm.training import progress
from gcm.training.jobs import ACTIVE_STATUSES, list_jobs
from gcm.utils.paths import get_resource_directory, get_runs_directory
from scripts.browser import (
    PAGE_READY_SELECTORS,
    lasso_left_half,
    locate_class_button,
    locate_counterfactual,
    navigate_to_page,
    serve_app,
    wait_for_page_idle,
)
from tests.helpers import wait_until, write_xlsa17


def visit_every_page(page, selector_overrides=None):
    for title, selector in (PAGE_READY_SELECTORS | (selector_overrides or {})).items():
        wait_for_page_idle(page)
        navigate_to_page(page, title)
        expect(page.locator(selector).first).to_be_visible()
        wait_for_page_idle(page)
        assert page.get_by_test_id("stException").all_inner_texts() == []
        assert page.get_by_test_id("stAlertContentError").all_inner_texts() == []


@pytest.mark.parametrize("model", ["mnist", "cifar10", "colored-digits"])
def test_pages_open_bundled_model(server, new_page, model):
    visit_every_page(new_page(f"{server}/?model={model}"))


def test_pages_open_user_run_and_escape_class_names(server, new_page, run_without_renderer):
    shutil.copytree(run_without_renderer.directory, get_runs_directory() / "mine")
    page = new_page(f"{server}/?model=mine")
    visit_every_page(page)
    for name in run_without_renderer.classes:
        expect(locate_class_button(page, name)).to_be_visible()
    expect(page.locator(".distance-bars dt")).to_have_text(run_without_renderer.classes)
    expect(page.locator(".st-key-counterfactual")).to_contain_text("Real image retrieved for")


@pytest.mark.parametrize("run_fixture", ["feature_run", "backbone_run"])
def test_pages_open_feature_and_backbone_runs(request, server, new_page, run_fixture, monkeypatch):
    model = request.getfixturevalue(run_fixture)
    # Forces PCA for every projection, because UMAP would take about a minute.
    monkeypatch.setattr(projections, "MIN_MANIFOLD_SAMPLES", 10**6)
    projections.ProjectionCache.from_run(model.directory).compute_missing()
    page = new_page(f"{server}/?model={model.directory}")
    feature_selectors = {"Heatmaps": ".st-key-changes .barlayer .point", "Triage": "text=cannot score image files"}
    visit_every_page(page, feature_selectors if model.task is Task.ZERO_SHOT else {})
    expect(page.locator(".st-key-counterfactual")).to_contain_text("Real image retrieved for")


@pytest.mark.parametrize(
    ("link", "selector", "expected_label"),
    [
        ("embeddings?map=t-SNE", ".st-key-map", "t-SNE"),
        ("embeddings?space=Style+z", ".st-key-space", "Style z"),
        ("heatmaps?method=Occlusion", ".st-key-method", "Occlusion"),
    ],
)
def test_url_parameter_selects_option_by_label(server, new_page, link, selector, expected_label):
    page = new_page(f"{server}/{link}")
    expect(page.locator(selector).get_by_role("radio", name=expected_label)).to_be_checked()


def test_url_parameter_selects_sample_filter_by_label(server, new_page):
    page = new_page(f"{server}/?show=Wrongly+accepted")
    expect(page.locator(".st-key-show input")).to_have_value("Wrongly accepted")


def test_gate_page_updates_f1_and_opens_error_in_explore(server, new_page, mnist):
    page = new_page(f"{server}/gate")
    f1 = page.get_by_test_id("stMetricValue").first
    calibrated_f1 = f"{mnist.manifest.report['metrics']['macro_f1']:.1%}"
    expect(f1).to_have_text(calibrated_f1)
    wait_for_page_idle(page)
    page.get_by_role("slider").press("Home")
    expect(f1).not_to_have_text(calibrated_f1)
    page.get_by_role("button", name="Reset").click()
    expect(f1).to_have_text(calibrated_f1)
    wait_for_page_idle(page)
    error_thumbnail = page.locator(".st-key-false_accept button").first
    true_class, predicted_class = error_thumbnail.text_content().splitlines()[0].split(" → ")
    error_thumbnail.click()
    expect(locate_counterfactual(page)).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text(
        re.compile(f"calls this {predicted_class}.*True class: {true_class}.*Wrongly accepted")
    )
    expect(locate_class_button(page, predicted_class)).to_be_checked()


def test_projection_click_shows_image(server, new_page):
    page = new_page(f"{server}/embeddings")
    wait_for_page_idle(page)
    box = page.locator(".scatterlayer .trace").nth(1).locator(".point").nth(5).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    true_class = page.locator(".hovertext .nums").text_content()
    page.mouse.down()
    page.mouse.up()
    thumbnail = page.locator(".st-key-selected button")
    expect(thumbnail).to_have_text(true_class)
    thumbnail.click()
    expect(page.locator(".verdict")).to_contain_text(f"True class: {true_class}")


def test_projection_lasso_shows_available_images_and_offers_download(server, new_page):
    page = new_page(f"{server}/embeddings?model=cifar10")
    page.get_by_role("radio", name="Lasso").click()
    wait_for_page_idle(page)
    lasso_left_half(page.locator(".scatterlayer .trace").nth(1))
    expect(page.locator(".st-key-selected button").first).to_be_visible()
    expect(page.get_by_role("button", name="Download the rest")).to_be_visible()


def test_training_survives_reload_stop_and_server_restart(server, new_page, empty_directories):
    with serve_app() as url:
        page = new_page(f"{url}/train")
        wait_for_page_idle(page)
        page.get_by_role("button", name="Start training").click()
        wait_until(list_jobs)
        (job,) = list_jobs()
        page.reload()
        stop_button = page.locator(".st-key-run_controls").get_by_role("button", name="Stop")
        expect(stop_button).to_be_visible()
        wait_until(lambda: progress.read_history(job.directory))
        stop_button.click()
        page.get_by_role("button", name="Resume").click()
        wait_until(lambda: job.get_status() in ACTIVE_STATUSES)
    wait_until(lambda: job.get_status() == "finished")  # The server that started the job has exited.
    with serve_app() as url:
        page = new_page(f"{url}/train")
        wait_for_page_idle(page)
        page.locator(".st-key-selected_run input").click()
        page.get_by_role("option", name=job.directory.name).click()
        expect(page.locator(".st-key-preview img")).to_be_visible()
        expect(page.get_by_text("z is in use")).to_be_visible()
        page.get_by_role("button", name="Open in Explore").click()
        expect(locate_counterfactual(page)).to_be_visible()
        expect(page).to_have_url(re.compile(f"model={job.directory.name}"))


def test_train_page_trains_on_user_data(server, new_page, tmp_path):
    page = new_page(f"{server}/train")
    wait_for_page_idle(page)
    page.locator(".st-key-dataset input").click()
    page.get_by_role("option", name="Your own data").click()
    path_input = page.locator(".st-key-user_data_path input")
    path_input.fill("*nowhere*")
    path_input.press("Enter")
    expect(page.get_by_text("no data set, file or directory '*nowhere*'")).to_be_visible()
    path_input.fill(f'"{write_xlsa17(tmp_path / "birds")}"')
    path_input.press("Enter")
    expect(page.get_by_text("180 samples in 9 classes")).to_be_visible()
    expect(page.get_by_text("78 training, 12 validation and 90 test samples")).to_be_visible()
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("button", name="Open in Explore").click()
    expect(page.locator(".verdict")).to_contain_text("nearest unseen one")


def test_model_parameter_accepts_directory_from_owner(server, new_page, digits_run):
    page = new_page(f"{server}/?model={digits_run.directory}")
    expect(locate_counterfactual(page)).to_be_visible()
    expect(page.locator(".st-key-model_choice input")).to_have_value(str(digits_run.directory))


def test_default_config_binds_localhost_and_disables_telemetry():
    settings = tomllib.loads((get_resource_directory("app") / ".streamlit" / "config.toml").read_text())
    assert settings["server"]["address"] == "localhost"
    assert settings["browser"]["gatherUsageStats"] is False
