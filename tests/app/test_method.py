"""Tests of the Method page's sections, and of the links of its figure index."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import access
import gcm
from components.paper_figures import load_papers
from gcm import checkpoint
from gcm.analysis import benchmark_results
from gcm.analysis.benchmark_results import load_experiment
from gcm.analysis.testset_index import TestSetIndex
from gcm.utils.files import write_json
from gcm.utils.paths import get_runs_directory
from scripts.browser import list_small_text, wait_for_page_idle
from tests.app.test_page_values import local_request, run_page  # noqa: F401

FIGURES = [figure for paper in load_papers() for figure in paper.figures]
LINKS = {f"{figure.id}-{index}": link for figure in FIGURES for index, link in enumerate(figure.links)}


def list_keys(node):
    """Returns the keys of the element or block `node` and of its descendants."""
    element_id = getattr(getattr(node, "proto", None), "id", "")
    keys = {element_id.split("-", 2)[2]} if element_id else set()
    return keys.union(*map(list_keys, getattr(node, "children", {}).values()))


def test_catalog_covers_every_figure_and_table():
    def list_labels(prefix, count):
        return {f"{prefix}{number}" for number in range(1, count + 1)}

    assert [{figure.label for figure in paper.figures} for paper in load_papers()] == [
        list_labels("Fig. ", 8) | list_labels("Table ", 6),
        list_labels("Fig. A", 4) | list_labels("Table A", 6),
        list_labels("Fig. ", 8) | list_labels("Table ", 1),
    ]
    assert len({figure.id for figure in FIGURES}) == len(FIGURES)
    assert all(bool(figure.links) != figure.note.startswith("No view: ") for figure in FIGURES)


@pytest.mark.slow
@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_link_resolves_without_notice(link):
    test_set = TestSetIndex(gcm.load(link.model, "cpu")) if link.sample else None
    parameters = link.build_parameters(test_set)
    app = run_page(link.page, **parameters)
    assert [alert.value for alert in (*app.warning, *app.error)] == []
    assert parameters.items() <= app.session_state.view.items()
    assert {link.element, "figure_view" if link.figure else link.element} <= list_keys(app.main)
    if link.sample:
        assert test_set.scores.is_seen[test_set.indices_by_id[parameters["sample"]]] == (link.sample == "seen")


@pytest.mark.slow
def test_results_state_stored_f1():
    values = [result["gates"]["counterfactual"]["paper_f1"] for result in load_experiment("mnist").values()]
    app = run_page("method", section="results")
    cell = app.table[0].value["MNIST"].iloc[0].replace("\\", "")
    assert cell.startswith(f"**{100 * sum(values) / len(values):.1f} ±")
    assert not app.latex


@pytest.mark.slow
def test_result_table_counts_runs_of_an_earlier_recipe(tmp_path, monkeypatch):
    result = load_experiment("mnist")[1]
    monkeypatch.setattr(benchmark_results, "get_results_directory", lambda: tmp_path)

    def list_notices():
        app = run_page("method", section="figures", figure="table-a4")
        return [markdown.value for markdown in app.markdown if "Earlier recipe" in markdown.value]

    write_json(tmp_path / "mnist-1.json", {"gates": result["gates"], "code_revisions": {"gates": 1}})
    assert list_notices() == []
    write_json(tmp_path / "mnist-2.json", {"gates": result["gates"]})
    assert "1 of the 2 runs" in list_notices()[0]


@pytest.mark.slow
def test_method_and_train_open_without_test_images(empty_directories, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "get_role", lambda: access.Role.OWNER)
    for name in ("mnist", "colored-digits"):
        directory = shutil.copytree(checkpoint.find_run_directory(name), get_runs_directory() / f"moved-{name}")
        checkpoint.save_config(directory, replace(checkpoint.load_config(directory), dataset=str(tmp_path / "scans")))
    app = run_page("method", model="moved-mnist")
    assert len(app.latex) == 8
    assert not (*app.warning, *app.error)
    for parameters, expected_text in (
        ({"model": "moved-mnist", "figure": "fig-7"}, "No image is selected"),
        ({"model": "moved-colored-digits", "figure": "fig-2"}, "0 and 0 are available"),
        ({"model": "moved-mnist", "figure": "fig-2"}, "needs a zero-shot model"),
    ):
        assert expected_text in run_page("method", section="figures", **parameters).info[0].value
    app = run_page("train", model="moved-mnist", right="moved-mnist")
    assert any("has no grid" in notice.value for notice in app.info)
    assert not app.error


def test_links_scroll_to_their_view_and_back_returns(server, new_page):
    page = new_page(f"{server}/method?section=figures&gate=Softmax")
    link = page.locator(".st-key-link_gune-fig-5_0 button")
    link.click()
    expect(page).to_have_url(re.compile(r"/gate\?model=colored-digits.*gune_epoch=1"))
    assert "Softmax" not in page.url
    expect(page.locator(".st-key-confidence")).to_be_in_viewport()
    page.get_by_role("radio", name="Pretrained").click()
    expect(page).to_have_url(re.compile("gune_training=Pretrained"))
    page.go_back()
    expect(page.get_by_role("radio", name="Cooperative")).to_be_checked()
    page.go_back()
    expect(link).to_be_in_viewport()
    expect(page).to_have_url(re.compile(r"/method\?model=mnist"))

    page.set_viewport_size({"width": 390, "height": 844})
    page.locator(".st-key-link_fig-2_0 button").click()
    expect(page.locator(".st-key-boundary_counterfactual .point").first).to_be_attached()
    expect(page.get_by_role("button", name="All figures")).to_be_in_viewport()
    wait_for_page_idle(page)
    assert list_small_text(page) == []
    page.get_by_role("radio", name="How it works").click()
    expect(page.locator(".distance-bars dd").first).to_be_attached()
    wait_for_page_idle(page)
    assert list_small_text(page) == []
