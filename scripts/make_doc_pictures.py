"""Renders the images in the README and the docs: python -m scripts.make_doc_pictures"""

import io
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import Locator, Page, sync_playwright

import gcm
from gcm.analysis.testset_index import TestSetIndex
from gcm.data.images import to_array
from gcm.data.task import Task
from gcm.plotting.grids import build_counterfactual_grid, upscale_image
from scripts.browser import draw_seven, launch_chromium, locate_class_button, serve_app, wait_for_page_idle

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "docs" / "pictures"
LABEL_WIDTH = 116


def render_labeled_grid(name: str) -> Image.Image:
    """Renders the first 20 bundled images as every class or, for a zero-shot model, as every unseen class."""
    model = gcm.load(name)
    test_set = TestSetIndex(model)
    targets = model.manifest.unseen_classes if model.task is Task.ZERO_SHOT else model.classes
    images = np.stack([test_set.get_image(index) for index in list(test_set.bundled_samples)[:20]])
    grid = build_counterfactual_grid(images, model.counterfactuals(images)[:, -len(targets) :])
    grid = upscale_image(to_array(grid), 2 * grid.height)
    sheet = Image.new("RGB", (grid.width + LABEL_WIDTH, grid.height), "white")
    sheet.paste(grid, (LABEL_WIDTH, 0))
    labels = ["real", *(f"as {name}" for name in targets)]
    for row, label in enumerate(labels):
        position = (LABEL_WIDTH - 8, (row + 0.5) * grid.height / len(labels))
        ImageDraw.Draw(sheet).text(position, label, "black", ImageFont.load_default(17), anchor="rm")
    return sheet


def capture_tour_frames(page: Page, url: str) -> list[Image.Image]:
    """Captures a class swap, a drawing, the z sliders, the lesson's first step, and two photos."""
    frames = []

    def capture_frame() -> None:
        page.mouse.move(0, 0)
        page.get_by_test_id("stMain").evaluate("main => main.scrollTo(0, 0)")
        wait_for_page_idle(page)
        frames.append(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))

    def click_and_wait(locator: Locator) -> None:
        previous_url = page.url
        locator.click()
        page.wait_for_url(lambda current_url: current_url != previous_url)
        wait_for_page_idle(page)

    def select_sample(true_class: str) -> None:
        click_and_wait(page.locator(".st-key-picker button", has_text=true_class).first)

    page.goto(url)
    wait_for_page_idle(page)
    select_sample("3")
    click_and_wait(locate_class_button(page, "7"))
    capture_frame()
    click_and_wait(page.get_by_role("tab", name="Draw"))
    draw_seven(page)
    page.get_by_text("This is your image").wait_for()
    wait_for_page_idle(page)
    click_and_wait(locate_class_button(page, "2"))
    capture_frame()
    click_and_wait(page.get_by_role("tab", name="Edit the style z"))
    capture_frame()
    click_and_wait(page.get_by_role("button", name="Start the lesson"))
    capture_frame()

    page.goto(f"{url}/?model=cifar10&target=ship")
    wait_for_page_idle(page)
    select_sample("horse")
    click_and_wait(locate_class_button(page, "deer"))
    capture_frame()
    select_sample("truck")
    capture_frame()
    return frames


def main() -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name in ("mnist", "cifar10", "colored-digits"):
        render_labeled_grid(name).save(OUTPUT_DIRECTORY / f"{name}.webp", lossless=True)
    with tempfile.TemporaryDirectory() as empty_directory, sync_playwright() as playwright:
        os.environ["GCM_HOME"] = os.environ["GCM_DATA_DIR"] = empty_directory  # Only bundled images may appear.
        with serve_app() as url:
            first_frame, *other_frames = capture_tour_frames(
                launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 720}), url
            )
    first_frame.save(
        OUTPUT_DIRECTORY / "tour.webp", save_all=True, append_images=other_frames, duration=2400, loop=0, quality=80
    )


if __name__ == "__main__":
    main()
