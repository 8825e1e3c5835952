"""Tests of the Train page's controls. No run trains: a held lock keeps every job queued."""

import shutil

import pytest
from filelock import FileLock
from playwright.sync_api import expect

from gcm import checkpoint
from gcm.config.schema import Config
from gcm.training import progress
from gcm.training.jobs import ACTIVE_STATUSES, list_jobs
from gcm.utils.paths import get_runs_directory
from scripts.browser import authenticate_as_owner, navigate_to_page, wait_for_page_idle
from tests.helpers import wait_until, write_image_npz


@pytest.fixture
def list_new_jobs():
    """Blocks the queue, yields a function that lists the jobs created since, and deletes those jobs afterwards."""
    blocker = get_runs_directory() / "blocker"
    shutil.copytree(checkpoint.find_run_directory("mnist"), blocker)
    existing_jobs = list_jobs()

    def list_created_jobs():
        return [job for job in list_jobs() if job not in existing_jobs]

    with FileLock(progress.get_lock_path(blocker)):
        yield list_created_jobs
        for job in list_created_jobs():
            job.stop()
        wait_until(lambda: all(job.get_status() not in ACTIVE_STATUSES for job in list_created_jobs()))
    for directory in [blocker, *(job.directory for job in list_created_jobs())]:
        shutil.rmtree(directory)


def select_option(page, key, name):
    page.locator(f".st-key-{key} input").click()
    page.get_by_role("option", name=name).click()


def click_twice(page, button):
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(250)


def test_start_submits_one_run_with_displayed_settings(server, new_page, list_new_jobs, tmp_path):
    data_path = tmp_path / "images.npz"
    write_image_npz(data_path)
    page = new_page(f"{server}/train")
    select_option(page, "dataset", "Your own data")
    page.locator(".st-key-user_data_path input").fill(str(data_path))
    page.keyboard.press("Enter")
    select_option(page, "unseen_classes", "3")
    page.keyboard.press("Escape")
    page.get_by_label("Nu ν", exact=True).fill("2000")
    page.keyboard.press("Enter")
    expect(page.get_by_test_id("stCode")).to_contain_text("--nu 2000")
    navigate_to_page(page, "Explore")
    expect(page.locator(".st-key-unseen_classes")).to_have_count(0)
    expect(page.locator(".verdict")).to_be_visible()
    navigate_to_page(page, "Train")
    expect(page.locator(".st-key-unseen_classes")).to_contain_text("3")
    wait_for_page_idle(page)

    page.set_viewport_size({"width": 1280, "height": 500})
    page.get_by_label("Beta β", exact=True).fill("0.7")
    start_button = page.get_by_role("button", name="Start training")
    click_twice(page, start_button)
    expect(page.locator(".st-key-run_panel")).to_contain_text("β = 0.7, ν = 2000")
    expect(page.locator(".st-key-run_panel")).to_contain_text("Unseen classes: 3")
    expect(page.locator(".st-key-run_controls")).to_be_in_viewport()
    start_button.click()
    expect(page.locator(".st-key-run_controls")).to_be_in_viewport()
    wait_for_page_idle(page)
    (job,) = list_new_jobs()
    config = checkpoint.load_config(job.directory)
    assert (config.beta, config.nu, config.unseen) == (0.7, 2000, "3")


def test_delete_removes_only_named_run(server, new_page, list_new_jobs):
    for name in ("first", "second"):
        checkpoint.save_config(get_runs_directory() / name, Config())
    page = new_page(f"{server}/train", is_owner=False)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    authenticate_as_owner(page, server)
    page.reload()
    select_option(page, "selected_run", "first")
    page.locator(".st-key-delete_first button").click()
    expect(page.get_by_role("dialog")).to_contain_text("first")
    wait_for_page_idle(page)
    click_twice(page, page.get_by_role("button", name="Delete permanently"))
    expect(page.get_by_text("Deleted the run first.")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    wait_for_page_idle(page)
    assert [job.directory.name for job in list_new_jobs()] == ["second"]


def test_run_view_embeds_preview_with_row_labels(server, new_page):
    manifest = checkpoint.load_manifest(checkpoint.find_run_directory("mnist-entangled"))
    page = new_page(f"{server}/train")
    page.route("**/media/**", lambda route: route.abort())  # A media file expires before a slow browser fetches it.
    select_option(page, "selected_run", "mnist-entangled (bundled)")
    labels = page.locator(".st-key-preview .row-labels")
    expect(labels.locator("span")).to_have_text(["real", *(f"as {name}" for name in manifest.classes)])
    image = page.locator(".st-key-preview img")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    for dimension in ("y", "height"):
        assert labels.bounding_box()[dimension] == pytest.approx(image.bounding_box()[dimension], abs=2)
