"""Walks the lesson offline. The expected numbers come from the networks and the stored test scores."""

import re
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from playwright.sync_api import expect

import gcm
from gcm.analysis.testset_index import TestSetIndex
from gcm.evaluation.scores import Scores
from scripts.browser import (
    PAGE_READY_SELECTORS,
    draw_seven,
    list_small_text,
    locate_class_button,
    locate_counterfactual,
    wait_for_page_idle,
)

STEP_PAGES = [*["Explore"] * 5, "Heatmaps", "Gate", "Embeddings", "Explore", "Explore", "Method"]


def get_parameters(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def wait_for_step(page, number):
    """Waits until step `number` shows its page without a notice, and returns the numbers in its sentence."""
    title = STEP_PAGES[number - 1]
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Step {number} of {len(STEP_PAGES)}")
    expect(page).to_have_url(re.compile(rf"/{'' if title == 'Explore' else title.lower()}\?.*\bstep={number}\b"))
    wait_for_page_idle(page)
    selector = {"Explore": ".verdict", "Method": ".st-key-abduction"}.get(title, PAGE_READY_SELECTORS[title])
    expect(page.locator(selector).first).to_be_attached()
    assert page.get_by_test_id("stAlertContentWarning").all_inner_texts() == []
    assert page.get_by_test_id("stAlertContentError").all_inner_texts() == []
    assert list_small_text(page) == []
    return re.findall(r"\d+(?:\.\d+)?%?", page.locator(".lesson .sentence").inner_text())


def open_next_step(page):
    number = int(get_parameters(page)["step"]) + 1
    page.locator(".st-key-lesson_next button").click()
    return wait_for_step(page, number)


def compute_rates(model):
    """Returns the rates of accepted seen samples and of rejected unseen samples, as percentages."""
    scores = Scores.load(model.directory)
    is_rejected = scores.gate_scores["counterfactual"] > model.threshold
    is_seen = scores.labels < len(model.seen_classes)
    return [f"{np.mean(~is_rejected[is_seen]):.1%}", f"{np.mean(is_rejected[~is_seen]):.1%}"]


def test_lesson_states_computed_numbers_and_supports_history(server, new_page, mnist, cifar10):
    test_set = TestSetIndex(mnist)
    page = new_page(server)
    page.set_viewport_size({"width": 1280, "height": 720})
    wait_for_page_idle(page)
    start_button = page.get_by_role("button", name="Start the lesson")
    expect(start_button).to_be_in_viewport()
    start_button.click()

    numbers = wait_for_step(page, 1)
    index = test_set.indices_by_id[get_parameters(page)["sample"]]
    unseen_class = test_set.get_true_class(index)
    evidence = test_set.compute_outputs(np.array([index]))
    probabilities = evidence.logits[0].softmax(0)
    assert unseen_class not in mnist.classes
    assert probabilities.max() > 0.999
    assert numbers == [*mnist.classes, unseen_class, mnist.classes[probabilities.argmax()], "99.9%"]

    (seen_class,) = open_next_step(page)
    expect(page.locator(".ground-truth")).to_contain_text(f"True class: {seen_class} ✓")
    z = test_set.compute_outputs(np.array(list(test_set.bundled_samples)[:50])).z
    assert open_next_step(page) == [str(z.shape[1]), str(int((z.std(0) > 0.3).sum()))]
    expect(page.locator(".st-key-z_sliders")).to_be_in_viewport(ratio=1)

    open_next_step(page)
    draw_seven(page)
    expect(page.locator(".verdict")).to_contain_text(re.compile("calls this 7.*This is your image"))
    wait_for_page_idle(page)
    locate_class_button(page, "8").click()
    expect(page.locator(".st-key-counterfactual")).to_contain_text("Counterfactual: 8")
    expect(locate_counterfactual(page)).to_be_in_viewport(ratio=1)

    distances = evidence.counterfactual_distances[0]
    assert open_next_step(page) == [unseen_class, f"{distances.min() / distances.mean():.2f}", f"{mnist.threshold:.2f}"]
    assert open_next_step(page) == [unseen_class, mnist.classes[distances.argmin()]]
    digit_rates = compute_rates(mnist)
    assert open_next_step(page) == digit_rates

    page.go_back()
    wait_for_step(page, 6)
    page.go_forward()
    wait_for_step(page, 7)
    entangled = gcm.load("mnist-entangled")
    faithful_rate = f"{entangled.manifest.report['metrics']['faithful']:.1%}"
    assert open_next_step(page) == [faithful_rate, compute_rates(entangled)[1], digit_rates[1]]
    assert open_next_step(page) == [compute_rates(cifar10)[1], digit_rates[1]]
    for space, control in (("pixels", "prior"), ("features", "class_mean")):
        estimates = mnist.manifest.report["abduction"]["auroc"][space]
        assert open_next_step(page) == [f"{estimates[source]['value']:.1%}" for source in ("abducted", control)]

    page.reload()
    wait_for_step(page, 11)
    page.locator(".st-key-lesson_back button").click()
    wait_for_step(page, 10)
    page.get_by_role("button", name="Leave the lesson").click()
    expect(start_button).to_be_visible()
    expect(page).not_to_have_url(re.compile("step="))
    page.goto(f"{server}/?step=7")
    assert wait_for_step(page, 7) == digit_rates
