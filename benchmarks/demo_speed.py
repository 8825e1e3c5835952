"""Measures the exported demo of each bundled model in Chromium, and writes the table of docs/export.md.

python -m benchmarks.demo_speed [MODEL]...
"""

import os
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.results import format_markdown_table, write_section
from benchmarks.timing import TableRow, format_durations, format_range, repeat_command
from gcm.checkpoint import list_bundled_models
from scripts.browser import launch_chromium

HEADER = ["model", "samples", "size", "export", "open", "class swap", "swaps in the next frame", "slider step"]
OPEN_REPEATS = 5
# Resolves with the milliseconds from the start of the navigation to the frame after the one that shows the image.
OPEN_SCRIPT = """async () => {
    await document.getElementById("counterfactual").decode();
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    return performance.now();
}"""
# Clicks every class of every sample, and times the handler with the layout that it causes.
SWAP_SCRIPT = """async () => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const image = document.getElementById("counterfactual");
    const swaps = [];
    for (const sample of document.querySelectorAll("#samples button")) {
        sample.click();
        await waitForFrame();
        for (const button of document.querySelectorAll("#target-class button")) {
            const start = performance.now();
            button.click();
            image.getBoundingClientRect();
            const milliseconds = performance.now() - start;
            await waitForFrame();
            swaps.push([milliseconds, image.complete && image.currentSrc === button.querySelector("img").src]);
        }
    }
    return swaps;
}"""
SLIDER_SCRIPT = """() => Array.from({ length: 50 }, (_, step) => {
    const slider = document.getElementById("threshold");
    const start = performance.now();
    slider.value = Number(slider.min) + (step / 50) * (slider.max - slider.min);
    slider.dispatchEvent(new Event("input"));
    slider.getBoundingClientRect();
    return performance.now() - start;
})"""


def measure_demo(browser: Browser, model: str, path: Path) -> TableRow:
    export_durations = repeat_command("export", model, "--out", path)[0]
    open_milliseconds = []
    for _ in range(OPEN_REPEATS):
        with browser.new_page() as page:
            page.goto(path.as_uri())
            open_milliseconds.append(page.evaluate(OPEN_SCRIPT))
    with browser.new_page() as page:
        page.goto(path.as_uri())
        swap_milliseconds, is_shown = zip(*page.evaluate(SWAP_SCRIPT), strict=True)
        return [
            model,
            str(page.locator("#samples button").count()),
            f"{path.stat().st_size / 1e6:.2f} MB",
            format_durations(export_durations),
            format_range(open_milliseconds, " ms"),
            format_range(swap_milliseconds, " ms"),
            f"{sum(is_shown)} of {len(is_shown)}",
            format_range(page.evaluate(SLIDER_SCRIPT), " ms"),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        models = sys.argv[1:] or list_bundled_models()
        rows = [measure_demo(browser, model, Path(directory) / "demo.html") for model in models]
        hardware = f"Medians and ranges, in Chromium {browser.version} on {os.cpu_count()} CPU cores."
    text = f"{format_markdown_table(HEADER, rows)}\n\n{hardware}"
    print(text)
    if not sys.argv[1:]:
        write_section("export.md", "demo", text)


if __name__ == "__main__":
    main()
