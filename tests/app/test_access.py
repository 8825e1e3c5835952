"""Tests of the access policy, with a stub of Streamlit's request context."""

import os
import shutil
from types import SimpleNamespace

import pytest

import access
import cache
import owner_token
import uncaught_errors
from access import Role
from gcm import checkpoint
from gcm.checkpoint.sharing import SHARED_RUNS_VARIABLE, share_runs
from gcm.config.schema import Config
from gcm.utils.paths import get_home_directory, get_runs_directory

LOCAL_HEADERS = {"Host": "localhost:8501"}
BUNDLED_MODELS = set(checkpoint.list_bundled_models())


@pytest.fixture
def set_request(monkeypatch, empty_directories):
    monkeypatch.setenv(SHARED_RUNS_VARIABLE, "")

    def set_context(address="localhost", headers=LOCAL_HEADERS, cookie=None):
        cookies = {} if cookie is None else {owner_token.get_cookie_name(): cookie}
        context = SimpleNamespace(headers=headers, cookies=cookies)
        monkeypatch.setattr(access, "st", SimpleNamespace(context=context, get_option=lambda name: address))

    return set_context


def write_run(directory, **settings):
    checkpoint.save_config(directory, Config(**settings))
    (directory / checkpoint.MANIFEST_FILE).touch()
    return directory


def list_visible_runs():
    return set(cache.list_model_directories()) - BUNDLED_MODELS


@pytest.mark.parametrize(
    ("address", "headers", "expected_role"),
    [
        ("localhost", LOCAL_HEADERS, Role.LOCAL),
        ("::1", {"Host": "[::1]:8501"}, Role.LOCAL),
        ("0.0.0.0", LOCAL_HEADERS, Role.VISITOR),
        (None, LOCAL_HEADERS, Role.VISITOR),
        ("localhost", {}, Role.VISITOR),
        ("localhost", {"Host": "lecture.example"}, Role.VISITOR),
        ("localhost", {"Host": "localhost.example"}, Role.VISITOR),
        ("localhost", {"Host": "[invalid"}, Role.VISITOR),
        ("localhost", LOCAL_HEADERS | {"X-Forwarded-For": "192.0.2.1"}, Role.VISITOR),
        ("localhost", LOCAL_HEADERS | {"X-Forwarded-Proto": "https"}, Role.VISITOR),
        ("localhost", LOCAL_HEADERS | {"X-Real-Ip": "192.0.2.1"}, Role.VISITOR),
    ],
)
def test_get_role_returns_owner_only_for_valid_cookie(set_request, address, headers, expected_role):
    for cookie in (None, "", "incorrect", "é"):
        set_request(address, headers, cookie)
        assert access.get_role() is expected_role
    set_request(address, headers, owner_token.get_cookie_value())
    assert access.get_role() is Role.OWNER


def test_list_model_directories_filters_runs_by_role(set_request, tmp_path):
    runs = get_runs_directory()
    write_run(runs / "built-in")
    write_run(runs / "images", dataset=str(tmp_path / "mnist"))
    write_run(runs / "table", attributes=str(tmp_path / "table.csv"))
    write_run(runs / "backbone", backbone=str(tmp_path / "backbone"), gcm="feature")
    (write_run(runs / "damaged") / checkpoint.CONFIG_FILE).write_text("{")
    set_request(cookie=owner_token.get_cookie_value())
    assert list_visible_runs() == {"built-in", "images", "table", "backbone", "damaged"}
    set_request()
    assert list_visible_runs() == {"built-in"}
    set_request("0.0.0.0")
    assert set(cache.list_model_directories()) == BUNDLED_MODELS


def test_share_runs_exposes_only_named_runs_read_only(set_request, tmp_path):
    shared_directory = write_run(get_runs_directory() / "shared", dataset=str(tmp_path))
    write_run(get_runs_directory() / "private")
    share_runs(["shared", str(write_run(tmp_path / "external")), str(write_run(tmp_path / "private"))])
    set_request()
    assert list_visible_runs() == {"shared", "external", "shared-3/private"}
    assert not access.can_control_run(shared_directory)
    assert not access.can_train()


def test_share_runs_excludes_new_run_with_reused_name(set_request):
    directory = write_run(get_runs_directory() / "run")
    os.utime(directory / checkpoint.CONFIG_FILE, (1e9, 1e9))
    share_runs(["run"])
    set_request()
    assert list_visible_runs() == {"run"}
    shutil.rmtree(directory)
    write_run(directory)
    assert list_visible_runs() == set()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Cannot read /srv/clinic/scans/1.png today.", "Cannot read … today."),
        ("Cannot read '/srv/my scans/1.png'.", "Cannot read '…'."),
        (r"C:\Users\Ann Lee\scans is missing.", "… is missing."),
        (r"\\nas\scans and ~/scans are missing.", "… and … are missing."),
        ("{home}/runs/private is damaged.", "… is damaged."),
        ("See https://example.org/a/b for facebook/dinov2-small.",) * 2,
    ],
)
def test_redact_paths_hides_paths_except_from_owner(set_request, message, expected):
    message = message.format(home=get_home_directory())
    set_request()
    assert access.redact_paths(message) == expected
    set_request(cookie=owner_token.get_cookie_value())
    assert access.redact_paths(message) == message


@pytest.mark.parametrize("is_owner", [True, False])
def test_show_uncaught_error_shows_details_only_to_owner(set_request, monkeypatch, is_owner):
    shown = []
    streamlit = SimpleNamespace(exception=shown.append, error=lambda text, icon: shown.append(text))
    monkeypatch.setattr(uncaught_errors, "st", streamlit)
    set_request(cookie=owner_token.get_cookie_value() if is_owner else None)
    assert uncaught_errors.show_uncaught_error(ValueError("private detail"))
    assert ["private detail" in str(item) for item in shown] == [is_owner]
