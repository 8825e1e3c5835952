import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

from gcm.data.in_memory import collect_samples
from gcm.data.preprocessing import Preprocessor
from gcm.errors import GcmError
from tests.helpers import generate_colored_noise

LABELS = np.arange(4) % 2
IMAGES = generate_colored_noise(LABELS)
TENSORS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255


class Normalize:
    pass


class Compose:
    def __init__(self, *transforms):
        self.transforms = list(transforms)


class PairDataset(torch.utils.data.Dataset):
    """Never raises `IndexError`, so it can be read only by its length."""

    classes = ("cat", "dog")

    def __init__(self, images, transform=None):
        self.images = images
        self.transform = transform

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.images[index % 4], int(LABELS[index % 4])


def collect(data, labels=None):
    return collect_samples(data, labels, lambda sizes: Preprocessor(32, 3, "photos"))


@pytest.mark.parametrize(
    "arguments",
    [
        (IMAGES, LABELS),
        (TENSORS.clone().requires_grad_(), torch.from_numpy(LABELS)),
        (list(TENSORS), LABELS.astype(float)[:, None]),
        ([Image.fromarray(image) for image in IMAGES], ["0", "1", "0", "1"]),
        (TensorDataset(TENSORS, torch.from_numpy(LABELS)),),
        (list(zip(IMAGES, LABELS, strict=True)),),
    ],
    ids=["array", "tensor", "list of tensors", "PIL", "TensorDataset", "list of pairs"],
)
def test_collect_samples_gives_same_pixels_for_every_container(arguments):
    samples = collect(*arguments)
    np.testing.assert_array_equal(samples.inputs, IMAGES)
    assert samples.labels == ["0", "1", "0", "1"]


def test_collect_samples_names_classes_through_subset():
    assert collect(Subset(PairDataset(TENSORS), [1, 2])).labels == ["dog", "cat"]


def test_collect_samples_reads_dataset_of_features():
    features = torch.arange(12.0).view(4, 3)
    np.testing.assert_array_equal(collect(PairDataset(features)).inputs, features)


def test_collect_samples_keeps_white_level_of_deep_images():
    samples = collect(IMAGES.astype(np.uint16) * 16, LABELS)
    assert (samples.white_level, samples.inputs.dtype) == (4095, np.uint16)


def test_collect_samples_skips_unreadable_file(tmp_path, caplog):
    images = [Image.new("L", (40, 50), 9), tmp_path / "missing.png", Image.new("L", (20, 20), 7)]
    samples = collect(images, ["a", "b", "c"])
    assert (samples.inputs.shape, samples.labels) == ((2, 32, 32, 1), ["a", "c"])
    assert "missing.png" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES,), "labels is required"),
        ((IMAGES, [0]), "one entry for each of the 4 samples, not 1"),
        ((IMAGES, np.eye(4)), "a label must be an integer or a name"),
        ((IMAGES, "cat"), "labels must be a sequence"),
        ((2 * TENSORS - 1, LABELS), "undo any normalization"),
        ((PairDataset(4 * TENSORS - 2),), "has negative values. Remove Normalize"),
        ((Subset(PairDataset(TENSORS, Compose(Compose(Normalize()))), [0]),), "normalizes its images"),
        ((DataLoader(PairDataset(TENSORS)),), "not a DataLoader"),
        (([{"image": IMAGES[0], "label": 0}],), r"must be an \(image, label\) pair, not dict"),
        ((np.array([[0, 1], [np.nan, 1]]), [0, 1]), "NaN or infinity in row 1"),
        (([],), "no samples"),
        ((7,), "not int"),
    ],
)
def test_collect_samples_raises_on_invalid_input(arguments, message):
    with pytest.raises(GcmError, match=message):
        collect(*arguments)
