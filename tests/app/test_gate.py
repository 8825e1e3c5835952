import re
import shutil

import pytest
from playwright.sync_api import expect

import gcm
from gcm.evaluation.scores import Scores
from scripts.browser import list_small_text, wait_for_page_idle

MEASURE_MISALIGNMENT_SCRIPT = """() => {
    const getCenter = (element) => element.getBoundingClientRect().x + element.getBoundingClientRect().width / 2;
    const thumb = document.querySelector(".st-key-threshold [data-testid=stSliderThumbValue]").parentElement;
    return getCenter(thumb) - getCenter(document.querySelector(".st-key-histograms .shapelayer path"));
}"""


def test_slider_aligns_with_histogram_and_cell_opens_its_samples(server, new_page, mnist):
    page = new_page(f"{server}/gate?accept_rate=0.9")
    expect(page.locator(".st-key-roc .legendtext")).to_have_count(len(mnist.gate_states))
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    assert list_small_text(page) == []
    for key, width in (("Home", 1280), ("End", 390)):
        page.set_viewport_size({"width": width, "height": 844})
        page.get_by_role("slider").press(key)
        page.wait_for_function(f"() => Math.abs(({MEASURE_MISALIGNMENT_SCRIPT})()) <= 1")
        wait_for_page_idle(page)
    page.get_by_role("button", name="Reset").click()
    expect(page).not_to_have_url(re.compile("threshold"))
    wait_for_page_idle(page)

    scores = Scores.load(mnist.directory)
    threshold = gcm.load("mnist", "cpu", accept_rate=0.9).threshold
    is_in_cell = (scores.labels == len(mnist.classes)) & (scores.gate_scores["counterfactual"] > threshold)
    page.get_by_role("button", name=f"0 → unseen: {is_in_cell.sum()} of").click()
    expect(page).to_have_url(re.compile(r"cell=6\.6"))
    expect(page.get_by_text(f"0 → unseen: {is_in_cell.sum()} samples")).to_be_visible()
    page.locator(".st-key-cell_samples button").first.click()
    expect(page.locator(".verdict")).to_contain_text("True class: 0")
    page.go_back()
    expect(page.locator(".st-key-cell_samples button")).to_have_count(12)


@pytest.mark.slow
def test_owner_saves_and_restores_an_accept_rate(server, new_page, digits_run, tmp_path):
    directory = shutil.copytree(digits_run.directory, tmp_path / "run")
    expected = gcm.load(directory, "cpu", accept_rate=0.7)
    page = new_page(f"{server}/gate?model={directory}&accept_rate=0.999")
    sample_count = expected.manifest.operating_point.validation_sample_count
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text(f"{sample_count} validation samples support")
    wait_for_page_idle(page)
    page.locator(".st-key-accept_rate input").fill("70%")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"accept_rate=0\.7"))
    expect(page.get_by_text(f"70% rests on {sample_count} validation samples")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".st-key-accept_rate input")).to_have_value("70% (saved)")
    expect(page).not_to_have_url(re.compile("accept_rate"))
    assert gcm.load(directory, "cpu").threshold == expected.threshold
    f1 = page.get_by_test_id("stMetricValue").first
    expect(f1).to_have_text(f"{expected.manifest.report['metrics']['macro_f1']:.1%}")
    page.get_by_role("button", name="Restore trained threshold").click()
    expect(page.locator(".st-key-accept_rate input")).to_have_value("As trained")
    expect(f1).to_have_text(f"{digits_run.manifest.report['metrics']['macro_f1']:.1%}")
