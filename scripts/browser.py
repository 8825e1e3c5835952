"""Serves the app and drives Chromium, for the tests, the benchmarks and the screenshots in the docs."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Browser, Locator, Page, Playwright

from gcm.utils.paths import get_resource_directory

OWNER_TOKEN = secrets.token_hex()  # Of every server that this module starts.
# Page title -> selector of an element that appears once the page's main content has rendered.
PAGE_READY_SELECTORS = {
    "Gate": ".st-key-histograms .barlayer",
    "Embeddings": ".scatterlayer .point",
    "Heatmaps": ".st-key-heat",
    "Triage": '[data-testid="stFileUploader"]',
    "Train": '.st-key-pair [data-testid="stImage"] img',
    "Method": ".st-key-z .barlayer .point",
    "Explore": ".st-key-counterfactual img",
}
MIN_FONT_SIZE = 14  # In CSS pixels.
# Returns each visible text node's rendered font size and text. An SVG's viewBox scales its text.
LIST_TEXT_SIZES_SCRIPT = """() => {
    const visit = (node) => {
        if (node.nodeType !== Node.TEXT_NODE) {
            return [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].flatMap(visit);
        }
        const element = node.parentElement;
        const text = node.textContent.replaceAll("\\u200b", "").trim();
        if (!text || !element?.checkVisibility({ visibilityProperty: true, opacityProperty: true })) return [];
        const box = element.getBoundingClientRect();
        if (box.width <= 1 || box.height <= 1 || box.right < 0) return [];
        if (element.closest(".katex-mathml, .katex .sizing, sub, sup")) return [];
        const matrix = element.getScreenCTM?.();
        const scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
        return [[parseFloat(getComputedStyle(element).fontSize) * scale, text]];
    };
    return visit(document.body);
}"""


def find_system_chromium(prefer_headless_shell: bool = False) -> str | None:
    shell_path = shutil.which("chromium-headless-shell") if prefer_headless_shell else None
    return os.environ.get("CHROMIUM") or shell_path or shutil.which("chromium") or shutil.which("google-chrome")


def launch_chromium(playwright: Playwright, prefer_headless_shell: bool = False) -> Browser:
    """Launches the system's Chromium if there is one, or else Playwright's (`python -m scripts.browser`).

    The headless shell opens a page faster than the full browser, which loads its own interface for each window.
    """
    return playwright.chromium.launch(executable_path=find_system_chromium(prefer_headless_shell))


def serve_app(script: Path | None = None, *flags: str) -> AbstractContextManager[str]:
    """Serves the app, or the Streamlit `script` if given, and yields its URL."""
    command = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        str(script or get_resource_directory("app") / "main.py"),
        *flags,
    ]
    return serve_command([*command, "--server.headless=true", "--server.port"])


@contextmanager
def serve_command(command: list[str]) -> Iterator[str]:
    """Runs `command` with a free port appended as its last argument, and yields the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [*command, str(port)], stdout=subprocess.DEVNULL, env=os.environ | {"GCM_TOKEN": OWNER_TOKEN}
    )
    try:
        deadline = time.monotonic() + 60
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"The server did not start listening on port {port} (exit code: {server.returncode})."
                )
            time.sleep(0.02)
        yield f"http://localhost:{port}"
    finally:
        server.kill()
        server.wait()


def authenticate_as_owner(page: Page, url: str) -> None:
    """Stores the owner's cookie for the server of `url` in the browser context of `page`, without loading a page."""
    page.request.get(urljoin(url, f"/?token={OWNER_TOKEN}"), max_redirects=0)


def wait_for_page_idle(page: Page) -> None:
    """Waits until the page script has finished and every element has rendered."""
    page.get_by_role("heading", level=1).wait_for()
    page.wait_for_timeout(300)
    page.wait_for_function(
        """() => document.querySelector('[data-test-script-state="notRunning"]')
            && !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')"""
    )


def list_small_text(page: Page) -> list[str]:
    """Returns the visible text under `MIN_FONT_SIZE`, also in shadow trees and inline SVG. Subscripts are exempt."""
    sizes_and_texts = page.evaluate(LIST_TEXT_SIZES_SCRIPT)
    return [f"{size:.1f} px: {text}" for size, text in sizes_and_texts if round(size, 1) < MIN_FONT_SIZE]


def locate_counterfactual(page: Page) -> Locator:
    return page.locator(".st-key-counterfactual img")


def locate_class_button(page: Page, name: str) -> Locator:
    return page.locator(".st-key-target_class button").filter(has=page.get_by_text(name, exact=True))


def navigate_to_page(page: Page, title: str) -> None:
    page.get_by_test_id("stTopNavLink").filter(has_text=title).first.click()


def draw_seven(page: Page) -> None:
    """Draws a 7 on the drawing pad, in one stroke."""
    pad = page.get_by_label("Drawing pad")
    pad.scroll_into_view_if_needed()
    box = pad.bounding_box()
    assert box is not None
    start, *corners = [
        (box["x"] + x * box["width"], box["y"] + y * box["height"])
        for x, y in ((0.25, 0.25), (0.72, 0.25), (0.43, 0.82))
    ]
    page.mouse.move(*start)
    page.mouse.down()
    for corner in corners:
        page.mouse.move(*corner, steps=4)
    page.mouse.up()


def lasso_left_half(trace: Locator) -> None:
    """Drags the mouse around the left half of the bounding box of a Plotly `trace`."""
    box = trace.bounding_box()
    assert box is not None
    left, top, right, bottom = box["x"], box["y"], box["x"] + box["width"] / 2, box["y"] + box["height"]
    mouse = trace.page.mouse
    mouse.move(left, top)
    mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top)):
        mouse.move(*corner, steps=3)
    mouse.up()


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    install_command = [sys.executable, "-m", "playwright", "install", "chromium"]
    if not find_system_chromium() and subprocess.run(install_command).returncode:
        sys.exit("The tests need Chromium: install it, or set CHROMIUM to its path.")
