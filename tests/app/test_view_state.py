"""Each action adds one history entry, and Back, a reload and an export all agree with the view in the URL."""

import csv
import re

from playwright.sync_api import expect

from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from scripts.browser import lasso_left_half, locate_class_button, navigate_to_page, wait_for_page_idle


def open_page(new_page, url):
    page = new_page(url)
    wait_for_page_idle(page)
    return page


def count_history_entries(page):
    wait_for_page_idle(page)
    return page.evaluate("history.length")


def choose_option(page, key, name):
    page.locator(f".st-key-{key} input").click()
    page.get_by_role("option", name=name, exact=True).click()


def export_rows(page):
    wait_for_page_idle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    return list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))


def test_back_undoes_one_action_at_a_time(server, new_page):
    page = open_page(new_page, server)
    expect(page).to_have_url(re.compile("model=mnist&sample=.*&target="))
    assert count_history_entries(page) == 2  # The first entry is about:blank.
    urls = [page.url]
    for action, expected_url in (
        (lambda: locate_class_button(page, "8").click(), "target=8"),
        (lambda: choose_option(page, "show", "Unseen"), "show=Unseen"),
        (
            lambda: choose_option(page, "model_choice", "Colored digits, zero-shot"),
            r"model=colored-digits.*target=\w+\+",
        ),
        (lambda: navigate_to_page(page, "Heatmaps"), "/heatmaps.*model=colored-digits"),
    ):
        action()
        expect(page).to_have_url(re.compile(expected_url))
        assert count_history_entries(page) == 2 + len(urls)
        urls.append(page.url)
    for url, model, sample_filter in (
        (urls[3], "Colored digits, zero-shot", "Unseen"),
        (urls[2], "Handwritten digits", "Unseen"),
        (urls[1], "Handwritten digits", "All images"),
    ):
        page.go_back()
        expect(page.locator(".st-key-model_choice input")).to_have_value(model)
        expect(page.locator(".st-key-show input")).to_have_value(sample_filter)
        wait_for_page_idle(page)
        assert page.url == url
        expect(page.get_by_test_id("stAlertContentWarning")).to_have_count(0)
    expect(locate_class_button(page, "8")).to_be_checked()
    page.go_forward()
    expect(page.locator(".st-key-show input")).to_have_value("Unseen")


def test_back_and_reload_restore_gate_and_threshold(server, new_page):
    page = open_page(new_page, f"{server}/gate")
    f1 = page.get_by_test_id("stMetricValue").first
    choose_option(page, "gate", "Softmax")
    expect(page).to_have_url(re.compile("gate=Softmax"))
    wait_for_page_idle(page)
    calibrated_f1 = f1.inner_text()
    page.get_by_role("slider").press("End")
    expect(f1).not_to_have_text(calibrated_f1)
    entry_count = count_history_entries(page)
    expected_f1 = f1.inner_text()
    page.locator(".st-key-false_accept button").first.click()
    expect(page.locator(".verdict")).to_be_visible()
    assert count_history_entries(page) == entry_count + 1
    for restore in (page.go_back, page.reload):
        restore()
        expect(page.locator(".st-key-gate input")).to_have_value("Softmax")
        expect(f1).to_have_text(expected_f1)
        wait_for_page_idle(page)
    page.go_back()
    expect(f1).to_have_text(calibrated_f1)


def test_gate_errors_show_rank_and_score_and_heading_reports_missing_images(server, new_page, cifar10):
    test_set = TestSetIndex(cifar10)
    error_indices = test_set.find_indices(SampleFilter.FALSE_ACCEPT)
    index = test_set.filter_available(error_indices)[0]
    score = test_set.scores.gate_scores[cifar10.config.gate][index]
    page = new_page(f"{server}/gate?model=cifar10")
    expect(page.get_by_role("heading", name="The worst errors are not all available offline")).to_be_visible()
    first_error = page.locator(".st-key-false_accept button").first
    expect(first_error).to_contain_text(f"rank {error_indices.tolist().index(index) + 1:,} score {score:.3f}")
    choose_option(page, "model_choice", "Handwritten digits")
    expect(page.get_by_role("heading", name="The worst errors", exact=True)).to_be_visible()
    expect(first_error).to_contain_text("rank 1 score")


def test_embeddings_selection_is_paged_exported_and_restored(server, new_page):
    page = open_page(new_page, f"{server}/embeddings?layers=unseen&tool=Lasso")
    visible_rows = export_rows(page)
    assert {row["layer"] for row in visible_rows} == {"Real, unseen"}
    lasso_left_half(page.locator(".scatterlayer .trace").first)
    thumbnails = page.locator(".st-key-selected button")
    expect(thumbnails).to_have_count(12)
    rows = export_rows(page)
    assert 24 <= len(rows) < len(visible_rows)
    page.locator(".st-key-points_page").get_by_text("2", exact=True).click()
    second_page_classes = [row["truth"] for row in rows[12:24]]
    expect(thumbnails).to_have_text(second_page_classes)
    wait_for_page_idle(page)
    thumbnails.first.click()
    expect(page.locator(".verdict")).to_be_visible()
    expect(page).to_have_url(re.compile(f"sample={rows[12]['sample']}"))
    page.go_back()
    expect(thumbnails).to_have_text(second_page_classes)
    assert export_rows(page) == rows
    page.get_by_role("button", name="Clear").click()
    expect(thumbnails).to_have_count(0)
    assert export_rows(page) == visible_rows


def test_embeddings_marks_points_without_image(server, new_page, cifar10):
    page = new_page(f"{server}/embeddings?model=cifar10&layers=seen.unseen")
    expect(page.locator(".legend").get_by_text("No image available")).to_be_visible()
    filled_points = page.locator('.scatterlayer .trace:nth-child(-n+2) .point:not([style*="fill: none"])')
    expect(filled_points).to_have_count(len(TestSetIndex(cifar10).bundled_samples))
