"""Opens exported demos from disk in Chromium, and compares them with the objects that the app's pages display."""

import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import gcm
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.export.demo_page import build_demo

READ_SAMPLES_SCRIPT = """() => [...document.querySelectorAll("#samples button")].map((button) => {
    button.click();
    const readText = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
    const classButtons = [...document.querySelectorAll("#target-class button")];
    return {
        id: button.dataset.id,
        verdict: document.getElementById("verdict").className,
        classes: readText("#target-class button"),
        distances: readText("#distances .value").map(Number),
        images: classButtons.map((button) => (button.click(), document.getElementById("counterfactual").src)),
        headline: readText("#headline")[0],
    };
})"""


@pytest.fixture
def open_demo(browser, tmp_path):
    """Fails the test if a page raises an error, or requests anything except its own file."""
    path = tmp_path / "demo.html"
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))  # Includes a request that the page's policy blocks.

    def open_page(test_set, include_images=False):
        path.write_text(build_demo(test_set, include_images).html, encoding="utf-8")
        page.goto("about:blank")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []
    assert {url.split("#")[0] for url in requests if not url.startswith("data:")} == {path.as_uri()}
    assert path.stat().st_size < 10**7


def decode_image(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))).convert("RGB"))


def assert_threshold_agrees(page, test_set, threshold):
    gate = test_set.model.config.gate
    metrics = test_set.scores.compute_metrics(gate, threshold)
    expect(page.locator("#seen-accepted")).to_have_text(f"{metrics['seen_accepted']:.1%}")
    expect(page.locator("#unseen-rejected")).to_have_text(f"{metrics['unseen_rejected']:.1%}")
    is_rejected = test_set.scores.compute_rejections(gate, threshold)
    is_wrong = test_set.scores.predict_labels(gate, threshold) != test_set.scores.task_labels
    for sample_id, verdict, has_error_badge in page.locator("#samples button").evaluate_all(
        "all => all.map(({dataset, classList}) => [dataset.id, dataset.verdict, classList.contains('is-wrong')])"
    ):
        index = test_set.indices_by_id[sample_id]
        assert (verdict == "unseen", has_error_badge) == (is_rejected[index], is_wrong[index])


@pytest.mark.parametrize("fixture_name", ["mnist", "colored_digits"])
def test_demo_agrees_with_the_model(open_demo, fixture_name, request):
    test_set = TestSetIndex(request.getfixturevalue(fixture_name))
    page = open_demo(test_set)
    samples = page.evaluate(READ_SAMPLES_SCRIPT)
    assert len(samples) == 60
    for sample in samples[::2]:
        expected = test_set.explain_sample(test_set.indices_by_id[sample["id"]])
        assert (sample["verdict"], sample["classes"]) == (expected.verdict, expected.displayed_classes)
        assert expected.headline.startswith(sample["headline"].removesuffix("."))
        assert sample["distances"] == pytest.approx([expected.distances[name] for name in sample["classes"]], abs=0.005)
        for name, uri in zip(sample["classes"], sample["images"], strict=True):
            assert (decode_image(uri) == expected.render_counterfactual(name)).all()

    assert_threshold_agrees(page, test_set, test_set.model.threshold)
    page.locator("#threshold").fill("0.5")
    assert_threshold_agrees(page, test_set, 0.5)
    page.wait_for_url("**threshold=0.5")
    page.reload()
    assert_threshold_agrees(page, test_set, 0.5)
    page.get_by_role("button", name="Reset").click()
    assert_threshold_agrees(page, test_set, test_set.model.threshold)

    page.locator("#samples button").first.click()
    page.keyboard.press("ArrowRight")
    page.locator("#target-class button").first.click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#counterfactual")).to_have_attribute("src", samples[1]["images"][1])
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_demo_renders_bundled_photos(open_demo, cifar10, monkeypatch):
    test_set = TestSetIndex(cifar10)
    index = test_set.find_default_index()
    monkeypatch.setattr(test_set, "asset_samples", {index: test_set.asset_samples[index]})
    page = open_demo(test_set)
    (sample,) = page.evaluate(READ_SAMPLES_SCRIPT)
    assert len(set(sample["images"])) == 6
    expect(page.locator("#credit")).to_contain_text("Krizhevsky")


def test_demo_of_user_run_keeps_class_names_as_text(open_demo, backbone_run, tmp_path):
    directory = shutil.copytree(backbone_run.directory, tmp_path / "run")
    classes = ["</script><b>", "<!--<script>", "$data", "<img src=x>"]
    checkpoint.save_manifest(directory, replace(backbone_run.manifest, classes=classes))
    test_set = TestSetIndex(gcm.load(directory, "cpu"))
    page = open_demo(test_set, include_images=True)
    expect(page.locator("#target-class button")).to_have_text(classes)
    expect(page.locator("#premise .chip")).to_have_text(classes)
    expect(page.locator("#counterfactual-caption")).to_contain_text("Real image retrieved for")

    page = open_demo(test_set)
    assert "data:image" not in page.content()
    page.locator("#target-class button").first.click()
    expect(page.locator("#image-notice")).to_contain_text(f"As {classes[0]},")

    checkpoint.save_config(directory, replace(backbone_run.config, dataset=str(tmp_path / "moved")))
    page = open_demo(TestSetIndex(gcm.load(directory, "cpu")))
    expect(page.locator("#reason")).to_contain_text("The gate scores it")
    expect(page.locator("#swap")).to_be_hidden()
