from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from gcm.analysis.saliency import SaliencyMethod, compute_margins, compute_saliency, overlay_saliency
from gcm.data.bundled import load_bundled_images
from gcm.data.loading import load_bundled_inputs


def test_grad_cam_equals_rectified_gradient_times_activation_on_7_by_7_grid(mnist):
    images = load_bundled_images("mnist", (28, 28, 1))[:3]
    classifier = mnist.networks.classifier
    activations = classifier.compute_feature_maps(mnist.compute_outputs(images).images)[-2].requires_grad_()
    assert activations.shape[2:] == (7, 7)
    logits = classifier.head(classifier.blocks[-1](activations).mean((2, 3)))
    (gradient,) = torch.autograd.grad(logits[[0, 1, 2], [0, 3, 5]].sum(), activations)
    products = (gradient * activations.detach()).sum(1, keepdim=True)
    assert products.min() < 0
    expected = F.interpolate(products.relu(), (28, 28), mode="bilinear")[:, 0]
    maps = compute_saliency(mnist, images, [0, 3, 5])
    assert maps == pytest.approx(expected.numpy(), abs=1e-4)
    margins = compute_margins(mnist, mnist.compute_outputs(images), [0, 3, 5])
    assert margins[0] == pytest.approx((logits[0, 0] - logits[0, 1:].max()).item(), abs=1e-4)


def test_grad_cam_is_flip_equivariant(cifar10):
    photo = load_bundled_images("cifar10", (32, 32, 3))[0]
    maps = compute_saliency(cifar10, np.stack([photo, photo[:, ::-1]]), [1, 1])
    assert maps.max() > 0
    assert maps[0] == pytest.approx(maps[1, :, ::-1], abs=1e-4)


def test_occlusion_marks_foreground_only(mnist):
    seven = load_bundled_images("mnist", (28, 28, 1))[7:8]
    maps = compute_saliency(mnist, seven, [mnist.classes.index("7")], SaliencyMethod.OCCLUSION)
    margins = compute_margins(mnist, mnist.compute_outputs(seven), [mnist.classes.index("7")])
    assert margins[0] > np.log(9 * 5)  # The probability is above 0.9.
    assert maps[0][seven[0, ..., 0] > 128].mean() > 10 * maps[0, 0, 0]


def test_compute_saliency_is_thread_safe(mnist):
    images = load_bundled_images("mnist", (28, 28, 1))[:12]

    def compute_map(index):
        return compute_saliency(mnist, images[index : index + 1], [index % 6])

    with ThreadPoolExecutor(4) as pool:
        concurrent_maps = list(pool.map(compute_map, range(12)))
    assert np.allclose(concurrent_maps, [compute_map(index) for index in range(12)], atol=1e-5)


def test_compute_saliency_supports_unseen_class(colored_digits):
    rendered = colored_digits.counterfactuals(load_bundled_inputs(colored_digits.config.data_spec)[:1])[0]
    target = colored_digits.classes.index("green 7")
    maps = compute_saliency(colored_digits, rendered[target, None], [target])
    assert maps.max() > 0
    assert compute_margins(colored_digits, colored_digits.compute_outputs(rendered[target, None]), [target])[0] > 0


@pytest.mark.parametrize("method", SaliencyMethod)
def test_backbone_saliency_has_image_shape(backbone_run, method):
    images = backbone_run.load_dataset().test.inputs[:4]
    maps = compute_saliency(backbone_run, images, [0, 1, 2, 3], method)
    assert maps.shape == images.shape[:3]
    assert maps.min() >= 0
    assert maps.max() > 0


def test_overlay_saliency_leaves_cold_pixels_clear_and_scales_each_image():
    images = np.full((2, 1, 4, 1), 100, np.uint8)
    maps = np.array([[[-1, 0.1, 0.575, 1]], [[-10, 1, 5.75, 10]]])
    expected = [[100, 100, 100], [100, 100, 100], [125, 75, 75], [150, 50, 50]]
    assert overlay_saliency(images, maps, 0.5, color="#c80000")[:, 0].tolist() == [expected, expected]
    shared = overlay_saliency(images, maps, 0.5, max_value=10, color="#c80000")
    assert shared[:, 0].tolist() == [[[100, 100, 100]] * 4, expected]
    assert (overlay_saliency(images, np.zeros_like(maps), 1) == 100).all()
