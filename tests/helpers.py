"""Synthetic data sets, and configurations that train in seconds."""

import io
import json
import time
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from scipy.io import savemat

from gcm.config.presets import build_config

# Names that Markdown, HTML, TeX or a spreadsheet would interpret. Split 1 has the seen classes 2, 3, 4, 6, 7, 8.
CLASS_NAMES = ["plane", "car", "<b>", "*a*", "$x$", "dog", "=1+1", "馬", "ship", "truck"]


def generate_colored_noise(labels, seed=0):
    """Returns uint8 images (samples, 32, 32, 3) of noise around a color that depends on the label."""
    colors = np.random.default_rng(1).integers(30, 226, (100, 3))
    noise = np.random.default_rng(seed).normal(0, 12, (len(labels), 32, 32, 3))
    return (colors[labels][:, None, None] + noise).clip(0, 255).astype(np.uint8)


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def write_parquet(path, images, labels, names, image_column="img", label_column="label"):
    cells = [{"bytes": encode_image(Image.fromarray(image)), "path": None} for image in images]
    metadata = {"huggingface": json.dumps({"info": {"features": {label_column: {"names": names}}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({image_column: cells, label_column: labels}).replace_schema_metadata(metadata), path)


def write_source(source, split, samples_per_class, names=CLASS_NAMES):
    labels = np.tile(np.arange(len(names)), samples_per_class)
    images = generate_colored_noise(labels, seed=len(labels))
    write_parquet(source.get_path(split), images, labels, names, source.image_column, source.label_column)


def build_tiny_digits_config(**overrides):
    return build_config("digits", "quick", **{"classifier_epochs": 4, "gcm_epochs": 6, "rival_epochs": 3} | overrides)


def build_tiny_photos_config(**overrides):
    tiny = {"classifier_widths": (24, 24, 32), "classifier_epochs": 6, "classifier_batch": 32, "gcm_epochs": 150}
    tiny |= {"gcm_width": 32, "renderer_epochs": 2, "renderer_widths": (16, 16, 16)}
    return build_config("svhn-subset", "quick", **tiny | overrides)


def build_tiny_features_config(directory, preset="quick", **overrides):
    return build_config(
        str(directory), preset, **{"classifier_epochs": 100, "gcm_epochs": 100, "gcm_width": 32} | overrides
    )


def write_backbone(directory, is_convolutional=False):
    """Saves a tiny image model with random weights, in Hugging Face's layout."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    if is_convolutional:
        model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 24], depths=[1, 1]))
    else:
        sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
        model = hf.Dinov2Model(hf.Dinov2Config(**sizes))
    model.save_pretrained(directory)
    settings = {"size": {"height": 32, "width": 32}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(settings))
    return directory


def write_photos(directory, names=("<b>", "*a*", "$x$", "=1+1"), samples_per_class=20):
    """Writes class directories into a zip file, because Windows forbids such directory names. Returns its path."""
    directory.mkdir(parents=True, exist_ok=True)
    labels = np.repeat(np.arange(len(names)), samples_per_class)
    with zipfile.ZipFile(directory / "photos.zip", "w") as archive:
        for index, (label, pixels) in enumerate(zip(labels, generate_colored_noise(labels), strict=True)):
            image = Image.fromarray(pixels).resize((40 + index % 7, 36))
            archive.writestr(f"{names[label]}/{index}.png", encode_image(image))
    return directory / "photos.zip"


def write_image_npz(path, class_count=4, samples_per_class=16):
    """Writes a tiny data set of 16 x 16 color images, and returns its path as a string."""
    labels = np.tile(np.arange(class_count), samples_per_class)
    np.savez(path, x=generate_colored_noise(labels)[:, :16, :16], y=labels)
    return str(path)


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_seconds} seconds."
        time.sleep(0.1)


def write_xlsa17(
    directory,
    seen_class_count=6,
    unseen_class_count=3,
    samples_per_class=20,
    feature_file="res101.mat",
    attribute_count=5,
    **overrides,
):
    """Writes features that are linear in the attributes. The first classes are unseen; a None field is omitted."""
    rng = np.random.default_rng(0)
    class_count = seen_class_count + unseen_class_count
    attributes = rng.random((class_count, attribute_count))
    labels = np.tile(np.arange(class_count), samples_per_class)
    features = attributes[labels] @ rng.normal(size=(attribute_count, 16)) + rng.normal(0, 0.05, (len(labels), 16))
    sample_numbers = np.arange(1, len(labels) + 1, dtype=np.uint16)[:, None]
    is_seen = labels >= unseen_class_count
    is_test = np.arange(len(labels)) >= class_count * round(0.75 * samples_per_class)
    files = {
        feature_file: {"features": features.T, "labels": labels[:, None] + 1},
        "att_splits.mat": {
            "att": attributes.T,
            "allclasses_names": np.array([[f"{n + 1:03}.Bird_{n + 1}"] for n in range(class_count)], object),
            "trainval_loc": sample_numbers[is_seen & ~is_test],
            "test_seen_loc": sample_numbers[is_seen & is_test],
            "test_unseen_loc": sample_numbers[~is_seen],
        },
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, fields in files.items():
        values = {key: overrides.get(key, value) for key, value in fields.items()}
        savemat(directory / name, {key: value for key, value in values.items() if value is not None})
    return directory
