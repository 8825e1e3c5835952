import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from gcm.analysis.testset_index import TestSetIndex
from gcm.utils.paths import get_resource_directory
from scripts.browser import (
    draw_seven,
    list_small_text,
    locate_class_button,
    locate_counterfactual,
    navigate_to_page,
    wait_for_page_idle,
)


def upload_file(page, path):
    page.get_by_role("tab", name="Upload").click()
    page.locator("input[type=file]").set_input_files(path)


def open_panel(page, label):
    wait_for_page_idle(page)
    page.get_by_role("tab", name=label).click()
    expect(page).to_have_url(re.compile("panel="))
    wait_for_page_idle(page)


def export_html(page):
    wait_for_page_idle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export HTML").click()
    return download.value.path().read_text(encoding="utf-8")


@pytest.mark.parametrize(("model", "target"), [("mnist", "8"), ("cifar10", "horse"), ("colored-digits", "white 0")])
def test_explore_fits_viewport_and_swaps_class(server, new_page, model, target):
    page = new_page(f"{server}/?model={model}")
    page.set_viewport_size({"width": 1280, "height": 720})
    wait_for_page_idle(page)
    assert list_small_text(page) == []
    for element in (
        locate_counterfactual(page),
        page.locator(".premise"),
        page.locator(".border-legend"),
        page.locator(".verdict"),
        page.locator(".distance-bars"),
        page.locator(".st-key-strip"),
    ):
        expect(element).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Download the rest")).to_be_visible()
    initial_source = locate_counterfactual(page).get_attribute("src")
    locate_class_button(page, target).click()
    expect(locate_counterfactual(page)).not_to_have_attribute("src", initial_source)
    expect(page).to_have_url(re.compile(f"target={target.replace(' ', '[+]')}"))


def test_selection_persists_across_navigation_reload_and_link(server, new_page):
    page = new_page(server)
    wait_for_page_idle(page)
    page.locator(".st-key-model_choice input").click()
    page.get_by_role("option", name="CIFAR-10 photos").click()
    page.locator(".st-key-picker button", has_text="truck").first.click()
    expect(page.locator(".verdict")).to_contain_text("True class: truck")
    locate_class_button(page, "frog").click()
    expect(page).to_have_url(re.compile("target=frog"))
    navigate_to_page(page, "Method")
    expect(page).to_have_url(re.compile("/method.*target=frog"))
    page.reload()
    for session_page in (page, new_page(page.url)):
        wait_for_page_idle(session_page)
        navigate_to_page(session_page, "Explore")
        expect(session_page.locator(".st-key-counterfactual")).to_contain_text("frog")
        expect(session_page.locator(".verdict")).to_contain_text("True class: truck")


@pytest.mark.parametrize(
    ("query", "expected_notice"),
    [
        ("model=*gone*", "no model '*gone*'"),
        ("sample=s123", "no test image 's123'"),
        ("sample=yours", "not stored"),
        ("target=zebra", "no class 'zebra'"),
        ("show=Everything", "show 'Everything' does not exist"),
    ],
)
def test_invalid_url_parameter_shows_notice(server, new_page, query, expected_notice):
    page = new_page(f"{server}/?{query}")
    expect(page.get_by_test_id("stAlertContentWarning")).to_contain_text(expected_notice)
    expect(locate_counterfactual(page)).to_be_visible()


def test_link_to_unbundled_image_shows_notice(server, new_page, cifar10):
    test_set = TestSetIndex(cifar10)
    page = new_page(f"{server}/?model=cifar10&sample={test_set.sample_ids[test_set.find_indices()[-1]]}")
    expect(page.locator(".st-key-notices")).to_contain_text("requires the model's data set")
    page.get_by_role("button", name="Download the rest").click()
    expect(page.get_by_text("could not be downloaded")).to_be_visible()


def test_upload_is_classified_projected_and_private_to_session(server, new_page, tmp_path):
    Image.open(get_resource_directory("assets") / "mnist" / "4.png").resize((300, 300)).rotate(8).save(
        tmp_path / "four.jpg"
    )
    (tmp_path / "__notes__.png").write_text("not an image")
    page = new_page(server)
    wait_for_page_idle(page)
    upload_file(page, tmp_path / "four.jpg")
    expect(page.locator(".verdict")).to_contain_text(re.compile("calls this 4.*This is your image"))
    expect(new_page(page.url).locator(".verdict")).to_contain_text("True class:")
    upload_file(page, tmp_path / "__notes__.png")
    expect(page.get_by_text("__notes__.png is not an image in a supported format.")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    upload_file(page, tmp_path / "four.jpg")
    expect(page.locator(".verdict")).to_contain_text("calls this 4")
    navigate_to_page(page, "Embeddings")
    expect(page.get_by_text("Your image (approximate)")).to_be_visible()


def test_removed_upload_leaves_no_verdict(server, new_page):
    page = new_page(server)
    wait_for_page_idle(page)
    upload_file(page, get_resource_directory("assets") / "mnist" / "4.png")
    expect(page.locator(".verdict")).to_contain_text("This is your image")
    page.get_by_role("button", name="Remove 4.png").click()
    expect(page.get_by_text("No image is selected")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    navigate_to_page(page, "Heatmaps")
    expect(page.locator(".st-key-heat")).to_be_visible()
    expect(page.get_by_test_id("stAlertContentWarning")).to_have_count(0)


def test_drawing_is_classified_exported_and_cleared(server, new_page):
    page = new_page(server)
    wait_for_page_idle(page)
    page.get_by_role("tab", name="Draw").click()
    draw_seven(page)
    expect(page.locator(".verdict")).to_contain_text(re.compile("calls this 7.*This is your image"))
    assert "calls this 7" in export_html(page)
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.get_by_text("No image is selected")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)


def test_class_search_and_attribute_slider_update_counterfactual(server, new_page):
    page = new_page(f"{server}/?model=colored-digits")
    wait_for_page_idle(page)
    page.locator(".st-key-any_class input").fill("green 7")
    page.get_by_role("option", name="green 7 (unseen)").click()
    expect(page.locator(".st-key-counterfactual")).to_contain_text("green 7 (unseen)")
    open_panel(page, "Edit attributes y")
    edited_image = page.locator(".st-key-described img")
    initial_source = edited_image.get_attribute("src")
    page.get_by_role("slider", name="red").press("End")
    expect(edited_image).not_to_have_attribute("src", initial_source)
    expect(page).to_have_url(re.compile("attributes="))
    page.go_back()
    expect(edited_image).to_have_attribute("src", initial_source)


def test_boldness_slider_updates_counterfactual_url_and_export(server, new_page):
    page = new_page(f"{server}/?model=cifar10")
    wait_for_page_idle(page)
    initial_source = locate_counterfactual(page).get_attribute("src")
    initial_export = export_html(page)
    page.locator(".st-key-boldness").get_by_role("slider").press("Home")
    expect(locate_counterfactual(page)).not_to_have_attribute("src", initial_source)
    expect(page).to_have_url(re.compile("boldness=0"))
    assert export_html(page) != initial_export


def test_blend_slider_and_style_picker_update_images(server, new_page):
    page = new_page(server)
    for label, image, change_input in (
        ("Blend classes", page.locator(".st-key-blended img"), lambda: page.get_by_role("slider").press("End")),
        ("Swap styles", page.locator(".st-key-swapped img").nth(2), page.locator(".st-key-second button").last.click),
    ):
        open_panel(page, label)
        initial_source = image.get_attribute("src")
        change_input()
        expect(image).not_to_have_attribute("src", initial_source)


def test_phone_shows_verdict_first_and_picker_beside_images(server, new_page):
    page = new_page(server)
    page.set_viewport_size({"width": 390, "height": 844})
    wait_for_page_idle(page)
    elements = [page.locator(".verdict"), page.locator(".st-key-picker"), locate_counterfactual(page)]
    for element in elements:
        expect(element).to_be_in_viewport(ratio=0.9)
    top_coordinates = [element.bounding_box()["y"] for element in elements]
    assert top_coordinates == sorted(top_coordinates)
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth") == 390


def test_list_small_text_finds_shadow_and_scaled_svg_text(browser):
    page = browser.new_page()
    page.set_content(
        """<p style="font-size: 14px">large</p> <p style="font-size: 9px" hidden>hidden</p>
        <div><template shadowrootmode="open"><p style="font-size: 13px">shadow</p></template></div>
        <svg width="100" viewBox="0 0 200 50"><text y="30" font-size="20">scaled</text></svg>"""
    )
    assert list_small_text(page) == ["13.0 px: shadow", "10.0 px: scaled"]
    page.close()
