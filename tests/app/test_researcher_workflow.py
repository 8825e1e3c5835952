"""Follows one run from its operating point, through the triage of new classes, to another machine."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import gcm
from gcm import cli
from gcm.config.presets import build_config
from gcm.training.jobs import list_jobs
from gcm.training.run import train_model
from gcm.utils.paths import get_runs_directory
from scripts.browser import navigate_to_page, serve_app, wait_for_page_idle
from tests.helpers import generate_colored_noise, wait_until, write_backbone, write_photos

pytestmark = pytest.mark.slow

NEW_CLASS_LABELS = {"fern": 8, "moss": 14}
IMAGE_COUNTS = {"fern": 16, "moss": 12}


@pytest.fixture
def original_run(tmp_path, empty_directories):
    data = write_photos(tmp_path / "private", ("oak", "elm", "ash", "fir"), samples_per_class=50)
    backbone = str(write_backbone(tmp_path / "private" / "backbone"))
    config = build_config(str(data), "quick", backbone=backbone, classifier_epochs=30, gcm_epochs=30, gcm_width=32)
    return train_model(config, get_runs_directory() / "trees", "cpu")


@pytest.fixture
def new_images(tmp_path):
    directory = tmp_path / "new"
    directory.mkdir()
    for name, label in NEW_CLASS_LABELS.items():
        for index, pixels in enumerate(generate_colored_noise(np.full(IMAGE_COUNTS[name], label), seed=label)):
            Image.fromarray(pixels).save(directory / f"{name}-{index}.png")
    (directory / "broken.png").write_bytes(b"text")
    return directory


def read_files(directory):
    """Omits the empty lock files that any query of a run's status creates."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.suffix != ".probe"}


def test_researcher_adds_triaged_class_and_shares_the_run(original_run, new_images, new_page, tmp_path):
    with serve_app() as url:
        page = new_page(f"{url}/gate?model=trees")
        page.locator(".st-key-accept_rate input").fill("95%")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".st-key-accept_rate input")).to_have_value("95% (saved)")
        threshold = gcm.load("trees", "cpu").threshold
        assert threshold != original_run.threshold
        original_files = read_files(original_run.directory) | read_files(tmp_path / "private")

        navigate_to_page(page, "Triage")
        page.get_by_label("Or name a directory").fill(str(new_images))
        page.keyboard.press("Enter")
        summary = page.locator(".triage-summary")
        expect(summary).to_contain_text("28 of 28 images rejected as unseen, in 2 groups")
        expect(summary).to_contain_text(f"{threshold:.3f}")
        page.locator(".st-key-add_tag_group_2 input").fill("later")
        page.keyboard.press("Enter")
        expect(page.locator(".st-key-triage_group_2").get_by_text("#later")).to_have_count(12)
        page.locator(".st-key-open_group_1 button").click()
        thumbnails = page.locator(".st-key-triage_grid button")
        expect(thumbnails).to_have_count(16)
        wait_for_page_idle(page)
        triage_url = page.url

        thumbnails.first.click()
        expect(page.locator(".verdict")).to_contain_text("unseen", ignore_case=True)
        wait_for_page_idle(page)
        page.go_back()
        expect(thumbnails).to_have_count(16)
        assert page.url == triage_url
        page.reload()
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").click()
        rows = csv.DictReader(Path(download.value.path()).read_text(encoding="utf-8").splitlines())
        expected_rows = {("fern", "1", "", False), ("moss", "2", "later", False), ("brok", "", "", True)}
        assert {(row["file"][:4], row["group"], row["tags"], bool(row["error"])) for row in rows} == expected_rows
        other_page = new_page(triage_url, is_owner=False)
        expect(other_page.get_by_text("This batch is not available")).to_be_visible()
        other_page.locator("input[type=file]").set_input_files(new_images / "broken.png")
        expect(other_page.locator(".triage-errors")).to_contain_text("broken.png is not an image")
        wait_for_page_idle(other_page)
        other_page.reload()
        expect(other_page.locator(".triage-errors")).to_be_visible()

        page.locator(".st-key-triage_grid input").first.check()
        expect(page.get_by_role("button", name="Clear the selection")).to_be_visible()
        page.get_by_role("button", name="Train with this group as a class").click()
        page.get_by_label("Class name").fill("fern")
        page.get_by_role("button", name="Train a new run with 15 images").click()
        expect(page.locator(".st-key-selected_run input")).to_have_value("photos+fern-quick-1")
        job = list_jobs()[0]
        wait_until(lambda: not (job.directory / "training" / "ticket").exists())
    assert job.get_status() == "finished"
    assert read_files(original_run.directory) | read_files(tmp_path / "private") == original_files

    archive = tmp_path / "run.zip"
    cli.main(["export", job.directory.name, "--out", str(archive)])
    for directory in ("home", "private"):
        shutil.rmtree(tmp_path / directory)
    model = gcm.load(archive, "cpu")
    assert model.manifest.operating_point.accept_rate == 0.95
    with serve_app() as url:
        page = new_page(f"{url}/triage?model={archive}")
        page.locator("input[type=file]").set_input_files(sorted(new_images.glob("fern-*")))
        expect(page.locator(".triage-summary")).to_contain_text("of 16 images rejected")
        labels = [prediction.label for prediction in model.predict(new_images.glob("fern-*"))]
        assert labels.count("fern") >= 12
        expect(page.locator(".st-key-triage_grid .caption", has_text="fern")).to_have_count(labels.count("fern"))
