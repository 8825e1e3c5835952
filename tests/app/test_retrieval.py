"""Tests of the pages for a run without a renderer, which shows retrieved real images."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from gcm.utils.paths import get_runs_directory
from scripts.browser import wait_for_page_idle

RENDERING_CLAIM = re.compile(r"\b(re)?drawn\b|\brendered\b", re.IGNORECASE)


@pytest.fixture
def open_retrieval_page(server, new_page, run_without_renderer):
    directory = shutil.copytree(run_without_renderer.directory, get_runs_directory() / "retrieval")

    def open_page(path):
        page = new_page(f"{server}/{path}?model=retrieval")
        wait_for_page_idle(page)
        return page

    yield open_page
    shutil.rmtree(directory)


@pytest.mark.parametrize(
    ("path", "expected_counts"),
    [
        ("", {"counterfactual": 1, "strip": 6}),
        ("heatmaps", {"plain": 6}),
        ("method", {"generated": 1, "consistency": 1, "contraposition": 1, "contrast": 6, "critic": 1}),
    ],
)
def test_pages_caption_every_retrieved_image(open_retrieval_page, path, expected_counts):
    page = open_retrieval_page(path)
    for key, expected_count in expected_counts.items():
        expect(page.locator(f".st-key-{key}").get_by_text("retrieved for")).to_have_count(expected_count)
    expect(page.get_by_text(RENDERING_CLAIM)).to_have_count(0)


def test_explore_hides_rendering_controls_without_renderer(open_retrieval_page, server):
    page = open_retrieval_page("")
    tabs = page.locator(".st-key-panel_area").get_by_role("tab")
    expect(tabs).to_have_text(["Swap the class"])
    expect(page.locator(".st-key-boldness")).to_have_count(0)
    page.goto(f"{server}/?model=cifar10")
    expect(tabs).to_have_text(["Swap the class", "Random style", "Blend classes", "Swap styles"])
    expect(page.locator(".st-key-boldness")).to_be_visible()


def test_train_captions_preview_as_retrieved(open_retrieval_page):
    page = open_retrieval_page("train")
    page.locator(".st-key-selected_run input").click()
    page.get_by_role("option", name="retrieval").click()
    expect(page.locator(".st-key-preview")).to_contain_text("retrieved real images")
