"""Tests of the access policy in Chromium."""

import re
import shutil
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from gcm import checkpoint
from gcm.utils.paths import get_runs_directory
from scripts.browser import OWNER_TOKEN, locate_counterfactual, serve_command, wait_for_page_idle


@pytest.fixture
def private_run():
    """A finished run whose config names a path as its data set."""
    directory = shutil.copytree(checkpoint.find_run_directory("mnist"), get_runs_directory() / "confidential")
    checkpoint.save_config(directory, replace(checkpoint.load_config(directory), dataset=str(directory / "scans")))
    yield directory
    shutil.rmtree(directory)


def list_options(page, key):
    page.locator(f".st-key-{key} input").click()
    expect(page.get_by_role("option").first).to_be_visible()
    options = page.get_by_role("option").all_inner_texts()
    page.keyboard.press("Escape")
    expect(page.get_by_role("option")).to_have_count(0)
    return options


def assert_private_data_is_hidden(page):
    expect(page.locator(".st-key-notices")).to_contain_text("no model")
    expect(page.locator(".st-key-model_choice input")).to_have_value("Handwritten digits")
    expect(page.locator(".st-key-runs_table")).to_contain_text("cifar10")
    wait_for_page_idle(page)
    expect(page.locator(".st-key-runs_table")).not_to_contain_text("confidential")
    expect(page.get_by_label("Open a run from another directory")).to_have_count(0)
    assert "confidential" not in list_options(page, "model_choice") + list_options(page, "selected_run")
    assert "Your own data…" not in list_options(page, "dataset")


def test_localhost_requires_token_for_private_run(server, new_page, private_run):
    page = new_page(f"{server}/train?model=confidential", is_owner=False)
    assert_private_data_is_hidden(page)
    expect(page.get_by_role("button", name="Start training")).to_be_enabled()

    page.goto(f"{server}/train?model=confidential&token={OWNER_TOKEN}")
    expect(page.locator(".st-key-model_choice input")).to_have_value("confidential")
    assert "token" not in page.url
    page.reload()
    expect(page.get_by_label("Open a run from another directory")).to_be_visible()
    expect(page.locator(".st-key-runs_table")).to_contain_text("confidential")


def test_share_option_exposes_only_named_run(new_page, empty_directories, private_run, monkeypatch):
    shutil.copytree(checkpoint.find_run_directory("mnist"), get_runs_directory() / "lecture")
    monkeypatch.setenv("STREAMLIT_SERVER_HEADLESS", "true")
    with serve_command(
        [sys.executable, "-m", "gcm", "app", "--host", "127.0.0.1", "--share", "lecture", "--port"]
    ) as url:
        page = new_page(f"{url}/train?model={private_run}", is_owner=False)
        assert_private_data_is_hidden(page)
        expect(page.get_by_role("button", name="Start training")).to_be_disabled()
        page.locator(".st-key-selected_run input").click()
        page.get_by_role("option", name="lecture").click()
        expect(page.locator(".st-key-preview img")).to_be_visible()
        expect(page.get_by_role("button", name="Delete")).to_have_count(0)
        page.get_by_role("button", name="Open in Explore").click()
        expect(locate_counterfactual(page)).to_be_visible()
        expect(page).to_have_url(re.compile("model=lecture"))
        expect(page.get_by_text("test images are bundled")).to_be_visible()
        wait_for_page_idle(page)
        expect(page.get_by_role("button", name="Download the rest")).to_have_count(0)
