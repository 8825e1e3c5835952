"""Fixtures that run a real server and a real Chromium, without network access or downloaded data sets."""

from contextlib import suppress

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from gcm.analysis import projections
from scripts.browser import authenticate_as_owner, launch_chromium, serve_app

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, prefer_headless_shell=True)


@pytest.fixture(scope="session")
def server(isolated_directories):
    with serve_app() as url:
        yield url


@pytest.fixture(autouse=True)
def kill_projection_workers():
    """The Embeddings page starts a detached worker, which would compute UMAP for minutes after the test."""
    yield
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if projections.__name__ in process.cmdline():
                process.kill()


@pytest.fixture
def new_page(browser):
    """Opens each page in a new session. Fails the test if a page shows a traceback or requests a remote URL."""
    pages = []
    requests = []

    def open_page(url, is_owner=True, **options):
        page = browser.new_page(viewport={"width": 1440, "height": 900}, **options)
        page.set_default_timeout(60_000)
        page.on("request", lambda request: requests.append(request.url))
        pages.append(page)
        if is_owner:
            authenticate_as_owner(page, url)
        page.goto(url)
        return page

    yield open_page
    tracebacks = [text for page in pages for text in page.get_by_test_id("stException").all_inner_texts()]
    for page in pages:
        page.close()
    assert not tracebacks
    assert [url for url in requests if not url.startswith(("http://localhost:", "data:", "blob:"))] == []
