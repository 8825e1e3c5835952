"""Times the app in Chromium against a minimal Streamlit page. Each launch gets an empty GCM_HOME."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.timing import TableRow, format_durations, format_range
from scripts.browser import (
    PAGE_READY_SELECTORS,
    launch_chromium,
    navigate_to_page,
    serve_app,
    wait_for_page_idle,
)

MODELS = ("bare", "mnist", "cifar10", "colored-digits")
HEADER = ["in the browser", "bare page", *(f"`{model}`" for model in MODELS[1:])]
LAUNCH_COUNT = 9
LAUNCH_TITLE = "launch to the first counterfactual"
PAGE_VISIT_COUNT = 4  # The first visit of a page is not timed.
BARE_PAGE_FLAGS = ("--server.address=localhost", "--server.fileWatcherType=none", "--browser.gatherUsageStats=false")
# Returns the seconds from a click on `button` until the new large image has loaded, measured inside the browser.
CLICK_SCRIPT = """async (button) => {
  const getImage = () => document.querySelector(".st-key-counterfactual img");
  const before = getImage().src, start = performance.now();
  button.click();
  while (!getImage() || getImage().src === before || !getImage().complete) await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""
Durations = dict[str, list[float]]


@contextmanager
def record_duration(durations: Durations, name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    durations[name].append(time.perf_counter() - start)


def time_swaps(page: Page, durations: Durations) -> None:
    buttons = page.locator(".st-key-target_class button")
    checked_states = [button.get_attribute("aria-checked") for button in buttons.all()]
    first_index = checked_states.index("true") if "true" in checked_states else 0
    for step in range(1, 9):
        wait_for_page_idle(page)
        durations["swap a class"].append(buttons.nth((first_index + step) % buttons.count()).evaluate(CLICK_SCRIPT))


def time_pages(page: Page, durations: Durations) -> None:
    for visit_index in range(PAGE_VISIT_COUNT):
        for title, selector in PAGE_READY_SELECTORS.items():
            wait_for_page_idle(page)
            with record_duration(durations if visit_index else defaultdict(list), f"open {title}, warm"):
                navigate_to_page(page, title)
                page.wait_for_function("selector => document.querySelector(selector)", arg=selector)


def time_image_selection(page: Page, durations: Durations) -> None:
    for index in range(10, 19):
        wait_for_page_idle(page)
        button = page.locator(".st-key-picker button").nth(index)
        durations["select another image"].append(button.evaluate(CLICK_SCRIPT))


@contextmanager
def launch_app(browser: Browser, model: str, durations: Durations) -> Iterator[Page]:
    """Starts a server, records the time until it shows `model`'s first counterfactual, and yields the page."""
    command = (Path(__file__).with_name("bare_page.py"), *BARE_PAGE_FLAGS) if model == "bare" else (None,)
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["GCM_HOME"] = home_directory
        start = time.perf_counter()
        with serve_app(*command) as url:
            page.goto(f"{url}/?model={model}")
            page.wait_for_function("document.querySelector('.st-key-counterfactual img')?.naturalWidth")
            durations[LAUNCH_TITLE].append(time.perf_counter() - start)
            yield page
            page.close()


def run_benchmark(temporary_directory: Path) -> Iterator[TableRow]:
    results: dict[str, Durations] = {model: defaultdict(list) for model in MODELS}
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        # The models alternate, so that a change in the machine's speed affects all of them.
        for launch_index, (model, durations) in product(range(LAUNCH_COUNT), results.items()):
            with launch_app(browser, model, durations) as page:
                if launch_index < LAUNCH_COUNT - 1:
                    continue
                page.wait_for_timeout(6000)  # A visitor reads the page before the first click.
                time_swaps(page, durations)
                if model != "bare":
                    time_image_selection(page, durations)
                    time_pages(page, durations)
    for name in results["mnist"]:
        yield [
            name,
            *(format_durations(durations[name]) if name in durations else "" for durations in results.values()),
        ]
        if name == LAUNCH_TITLE:
            ratios = (np.divide(results[model][name], results["bare"][name]).tolist() for model in MODELS[1:])
            yield ["the same, divided by the bare page's in the same round", "", *map(format_range, ratios)]
