"""Tests of the owner's token, and of the links that carry it."""

import asyncio
import os
import queue
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import owner_link
import owner_token
from gcm.utils.paths import get_home_directory


@pytest.fixture(autouse=True)
def reset_token(empty_directories, monkeypatch):
    monkeypatch.delenv("GCM_TOKEN", raising=False)
    owner_token.get_owner_token.cache_clear()


def read_token_after_restart():
    owner_token.get_owner_token.cache_clear()
    return owner_token.get_owner_token()


def request_link(url):
    """Returns the redirect's location, and whether the response authenticates the browser."""
    client = TestClient(owner_link.TokenExchangeMiddleware(PlainTextResponse("page")), follow_redirects=False)
    response = client.get(url)
    return response.headers.get("location"), owner_token.has_owner_cookie(response.cookies)


def test_get_owner_token_persists_and_replaces_damaged_file():
    token = owner_token.get_owner_token()
    assert read_token_after_restart() == token
    (get_home_directory() / owner_token.TOKEN_FILE).write_text("")
    assert len(read_token_after_restart()) == len(token)
    assert read_token_after_restart() != token


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits.")
def test_get_owner_token_replaces_file_that_others_can_read():
    token = owner_token.get_owner_token()
    path = get_home_directory() / owner_token.TOKEN_FILE
    path.chmod(0o644)
    assert read_token_after_restart() != token
    assert path.stat().st_mode & 0o777 == 0o600


def test_get_owner_token_tolerates_unwritable_home():
    get_home_directory().touch()
    assert len(owner_token.get_owner_token()) == owner_token.TOKEN_LENGTH


def test_middleware_removes_token_and_authenticates_only_valid_one():
    token = owner_token.get_owner_token()
    assert request_link(f"/gate?model=a+b&token={token}") == ("./gate?model=a+b", True)
    for invalid_token in ("", "é", token[:-1]):
        assert request_link(f"/?token={invalid_token}") == ("./", False)
    assert request_link("/gate?model=mnist") == (None, False)


def test_announce_links_prints_reusable_link_and_opens_single_use_link(monkeypatch, capsys):
    options = {"server.address": "0.0.0.0", "server.port": 8600, "server.baseUrlPath": ""}
    opened_links = queue.Queue()
    monkeypatch.setattr(owner_link, "st", SimpleNamespace(get_option=options.get))
    monkeypatch.setattr(owner_link, "is_shared", lambda: True)
    monkeypatch.setattr(owner_link, "get_internal_ip", lambda: "192.0.2.1")
    monkeypatch.setattr(owner_link.webbrowser, "open", opened_links.put)

    async def start_server():
        async with owner_link.announce_links(None):
            pass

    # Playwright's event loop may be running in the main thread.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, start_server()).result()
    printed_link, visitor_link = re.findall(r"http\S+", capsys.readouterr().out)
    opened_link = opened_links.get(timeout=10)
    assert printed_link.startswith("http://localhost:8600/?token=")
    assert visitor_link == "http://192.0.2.1:8600/"
    links = [printed_link, printed_link, opened_link, opened_link]
    assert [request_link(link)[1] for link in links] == [True, True, True, False]
