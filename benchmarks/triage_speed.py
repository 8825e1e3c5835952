"""Times the Triage page in Chromium against `gcm predict`, and writes its table in docs/triage.md.

python -m benchmarks.triage_speed [IMAGE_COUNT]

It needs an idle machine and the data sets. With an image count, it only prints the table.
"""

import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from benchmarks.results import format_markdown_table, write_section
from benchmarks.timing import (
    SLOW_REPEAT_COUNT,
    describe_hardware,
    format_durations,
    measure_matmul_gflops,
    measure_seconds,
    run_command,
)
from gcm.data.images import to_pil_image
from gcm.data.loading import DataSpec, load_test_split
from scripts.browser import authenticate_as_owner, launch_chromium, serve_app, wait_for_page_idle

MODELS = ("mnist", "cifar10")
IMAGE_COUNT = 10_000
TIMEOUT_MILLISECONDS = 900_000
# Returns the seconds from a click until other images have loaded, measured inside the browser.
CLICK_SCRIPT = """async (button) => {
  const listImages = () => [...document.querySelectorAll('[class*="st-key-triage_"] *')]
    .flatMap((element) => [...(element.shadowRoot?.querySelectorAll("img") ?? [])]);
  const getNames = () => listImages().map((image) => image.alt).join();
  const before = getNames(), start = performance.now();
  button.click();
  while ([before, ""].includes(getNames()) || !listImages().every((image) => image.complete))
    await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""


def write_test_images(dataset: str, directory: Path, image_count: int) -> None:
    directory.mkdir()
    for index, pixels in enumerate(load_test_split(DataSpec(dataset)).inputs[:image_count]):
        to_pil_image(pixels).save(directory / f"{index}.png")


def time_batch(page: Page, url: str, path: Path) -> float:
    """Returns the seconds from naming the directory, or choosing the zip, at `path` until thumbnails are shown."""
    page.goto(url)
    page.get_by_label("Or name a directory").fill(str(path))
    wait_for_page_idle(page)

    def submit_batch() -> None:
        if path.is_dir():
            page.keyboard.press("Enter")
        else:
            page.locator("input[type=file]").set_input_files(path)
        page.locator(".thumbnail img").first.wait_for()

    return measure_seconds(submit_batch)


def time_click(button: Locator) -> float:
    wait_for_page_idle(button.page)
    return button.evaluate(CLICK_SCRIPT)


def measure_model(browser: Browser, model: str, directory: Path) -> dict[str, str]:
    archive = Path(shutil.make_archive(str(directory), "zip", directory))
    durations = defaultdict(list)
    page_durations: list[float] = []
    for _ in range(SLOW_REPEAT_COUNT):
        durations["`gcm predict`, including its start"].append(run_command("predict", model, directory, "--csv")[0])
        for source, path in (("a directory", directory), ("an uploaded zip", archive)):
            with serve_app() as url, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.set_default_timeout(TIMEOUT_MILLISECONDS)
                authenticate_as_owner(page, url)
                seconds = time_batch(page, f"{url}/triage?model={model}", path)
                durations[f"Triage of {source}, to the first thumbnails"].append(seconds)
                page.locator(".st-key-results button", has_text="Images").click()
                buttons = 5 * [page.locator(".st-key-results_page button").last]
                buttons.append(page.locator(".st-key-results button", has_text="Groups"))
                page_durations += map(time_click, buttons)
    return {title: format_durations(durations[title]) for title in durations} | {
        "a page of results": format_durations(page_durations)
    }


def main() -> None:
    image_count = int(sys.argv[1]) if sys.argv[1:] else IMAGE_COUNT
    columns = []
    gflops_readings = [measure_matmul_gflops()]
    with tempfile.TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        os.environ["GCM_HOME"] = str(Path(temporary_directory) / "home")
        browser = launch_chromium(playwright)
        for model in MODELS:
            write_test_images(model, directory := Path(temporary_directory) / model, image_count)
            columns.append(measure_model(browser, model, directory))
            gflops_readings.append(measure_matmul_gflops())
    table = format_markdown_table(
        [f"{image_count:,} test images as PNG files", *(f"`{model}`" for model in MODELS)],
        ([name, *(cells[name] for cells in columns)] for name in columns[0]),
    )
    text = f"{table}\n\n{describe_hardware(gflops_readings)}"
    print(text)
    if image_count == IMAGE_COUNT:
        write_section("triage.md", "speed", text)


if __name__ == "__main__":
    main()
