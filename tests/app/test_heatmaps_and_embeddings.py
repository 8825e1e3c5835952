import base64
import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from gcm.analysis.projections import ProjectionCache
from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from gcm.evaluation.embeddings import REAL_UNSEEN_LAYER
from scripts.browser import list_small_text, wait_for_page_idle


def test_heatmaps_page_explains_gate_for_rejected_sample(server, new_page, mnist):
    test_set = TestSetIndex(mnist)
    index = test_set.find_indices(SampleFilter.UNSEEN)[3]
    explanation = test_set.explain_sample(index)
    page = new_page(f"{server}/heatmaps?sample={test_set.sample_ids[index]}")
    gate_card, class_card = (page.locator(".heatmap-card").nth(position) for position in range(2))
    expect(gate_card).to_contain_text(f"What makes it unseen?The gate's score is {explanation.score:.3f}, above")
    expect(class_card).to_contain_text("What points to class")
    gate_button = page.get_by_role("radio", name="The gate")
    expect(gate_button).to_be_checked()
    expect(page.locator(".st-key-heat").get_by_text(f"0% masked: {explanation.score:.3f}").first).to_be_visible()
    wait_for_page_idle(page)
    assert list_small_text(page) == []

    page.get_by_role("radio", name="The class").click()
    expect(page).to_have_url(re.compile("explains=class"))
    expect(page.locator(".st-key-plain img")).to_have_count(1 + len(mnist.classes))
    page.go_back()
    expect(gate_button).to_be_checked()


def test_embeddings_page_names_clusters_previews_points_and_draws_prior_lines(server, new_page, mnist):
    test_set = TestSetIndex(mnist)
    page = new_page(f"{server}/embeddings?layers=seen.unseen.prior_lines&color=score")
    cluster_names = page.locator(".annotation-text")
    expect(cluster_names).to_have_count(10)
    assert sorted(cluster_names.all_text_contents()) == list("0123456789")
    expect(page.locator(".colorbar")).to_contain_text(f"{mnist.threshold:.2f}")
    expect(page.locator(".legend")).to_contain_text("Its random z")
    evidence = test_set.explain_sample(test_set.find_default_index()).evidence
    distances = [
        (evidence.generate_embeddings(z) - evidence.embeddings).norm(dim=2).min()
        for z in (evidence.z, evidence.prior_z)
    ]
    expect(page.get_by_text("paper's Fig. 4")).to_contain_text(re.compile(f"{distances[0]:.2f}.*{distances[1]:.2f}"))
    wait_for_page_idle(page)
    assert list_small_text(page) == []

    # The lowest unseen point has no other point on top of it.
    points = page.locator(".scatterlayer .trace").nth(1).locator(".point")
    boxes = points.evaluate_all("points => points.map(point => point.getBoundingClientRect().toJSON())")
    position = int(np.argmax([box["y"] for box in boxes]))
    box = boxes[position]
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + 2, steps=3)
    preview = page.get_by_alt_text("The image of the hovered point")
    expect(preview).to_be_visible()
    embedding_set = ProjectionCache.from_run(mnist.directory).load_embeddings()
    sample_index = embedding_set.sample_indices[embedding_set.layers == REAL_UNSEEN_LAYER][position]
    actual = Image.open(io.BytesIO(base64.b64decode(preview.get_attribute("src").partition(",")[2])))
    assert np.array_equal(actual, test_set.get_image(sample_index)[..., 0])
    page.mouse.move(0, 0)
    expect(preview).to_be_hidden()
