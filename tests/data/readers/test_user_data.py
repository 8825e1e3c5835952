"""Every layout of the same images gives the same data set as one directory per class."""

import os
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from gcm.data.loading import DataSpec, load_bundled_inputs, load_dataset, load_test_split, summarize_dataset
from gcm.data.preprocessing import fit_preprocessor
from gcm.data.readers import archives, decoding
from gcm.errors import GcmError
from tests.data.helpers import get_identity, load_path, write_directory, write_npz, write_table, write_zip
from tests.helpers import encode_image, generate_colored_noise, write_parquet

pytestmark = pytest.mark.usefixtures("empty_directories")

CLASSES = ["café", "train", "馬"]
LABELS = np.repeat([0, 1, 2], [20, 30, 10])
IMAGES = generate_colored_noise(LABELS)
PNGS = [encode_image(Image.fromarray(image)) for image in IMAGES]
FILES = {f"{CLASSES[label]}/{index}.png": PNGS[index] for index, label in enumerate(LABELS)}
HIDDEN_FILES = [".DS_Store", "café/._0.png", "café/Thumbs.db", ".git/a/0.png", "__MACOSX/café/0.png", "馬/.old/0.png"]


class UnflaggedZipInfo(zipfile.ZipInfo):
    """Writes UTF-8 names without the UTF-8 flag, as macOS does."""

    def _encodeFilenameFlags(self):
        return self.filename.encode(), self.flag_bits


def write_hub_directory(path, indices):
    for shard, shard_indices in enumerate(np.array_split(indices, 2)):
        write_parquet(
            path / "data" / f"train-{shard}.parquet", IMAGES[shard_indices], 2 - LABELS[shard_indices], CLASSES[::-1]
        )
    return path


def build_irregular_files(indices):
    """Returns the images with mixed formats, nested directories, decomposed accents and hidden files."""
    formats = [("PNG", "PNG"), ("Tif", "TIFF"), ("bmp", "BMP")]
    files = dict.fromkeys(HIDDEN_FILES, PNGS[0])
    for number, index in enumerate(indices):
        suffix, image_format = formats[number % 3]
        name = f"{CLASSES[LABELS[index]]}/{'' if number % 5 else 'more/'}фото {number}.{suffix}"
        files[unicodedata.normalize("NFD", name)] = encode_image(Image.fromarray(IMAGES[index]), image_format)
    return files


def add_prefix(directory, files):
    return {f"{directory}/{name}": content for name, content in files.items()}


LAYOUTS = {
    "directory": lambda path, indices: write_directory(path, build_irregular_files(indices)),
    "only train": lambda path, indices: write_directory(path, add_prefix("train", build_irregular_files(indices))),
    "zip": lambda path, indices: write_zip(path, build_irregular_files(indices)),
    "macOS zip": lambda path, indices: write_zip(
        path, add_prefix("photos", build_irregular_files(indices)), UnflaggedZipInfo
    ),
    "Windows zip": lambda path, indices: write_zip(
        path, {name.replace("/", "\\"): content for name, content in build_irregular_files(indices).items()}
    ),
    "hub directory": write_hub_directory,
    "text labels": lambda path, indices: write_table(
        path, photo=[PNGS[index] for index in indices], label=[CLASSES[label] for label in LABELS[indices]]
    ),
    "npz": lambda path, indices: write_npz(path, images=IMAGES[indices], labels=LABELS[indices], class_names=CLASSES),
    "channels-first npz": lambda path, indices: write_npz(
        path, X=IMAGES[indices].transpose(0, 3, 1, 2) / 255, y=np.array(CLASSES)[LABELS[indices], None]
    ),
}


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_load_dataset_is_independent_of_layout(tmp_path, seed, layout):
    path = LAYOUTS[layout](tmp_path / "other", np.random.default_rng(seed).permutation(len(LABELS)))
    dataset = load_path(path, unseen_classes=("馬",))
    assert get_identity(dataset) == get_identity(
        load_path(write_directory(tmp_path / "clean", FILES), unseen_classes=("馬",))
    )
    assert not dataset.skip_messages
    summary = summarize_dataset(str(path))
    assert (summary.kind, summary.classes, summary.sample_count, summary.median_short_side) == (
        "photos",
        CLASSES,
        60,
        32,
    )


def test_load_dataset_splits_small_large_and_unseen_classes(tmp_path):
    labels = np.repeat([2, 10, 11], [20, 1000, 7])
    path = write_npz(tmp_path / "f", features=np.random.default_rng(0).random((len(labels), 6)), labels=labels)
    spec = DataSpec(str(path), unseen_classes=("11",))
    dataset = load_dataset(spec)
    counts = [np.bincount(split.labels).tolist() for split in (dataset.train, dataset.validation, dataset.test)]
    assert (dataset.classes, counts) == (["2", "10"], [[13, 736], [3, 64], [4, 200, 7]])
    assert (dataset.train.inputs.dtype, summarize_dataset(str(path)).kind) == (np.float32, "features")
    assert np.array_equal(load_test_split(spec).content_hashes, np.sort(dataset.test.content_hashes))
    assert not len(load_bundled_inputs(spec))


def test_load_dataset_keeps_given_splits(tmp_path):
    splits = [
        "Test" if label == 2 else ["Test", "val", "train", "train", "train"][index % 5]
        for index, label in enumerate(LABELS)
    ]
    names = [f"{split}/{name.upper() if split == 'val' else name}" for split, name in zip(splits, FILES, strict=True)]
    dataset = load_path(
        write_directory(tmp_path / "d", dict(zip(names, PNGS, strict=True)) | {"extra/a/0.png": PNGS[0]})
    )
    assert (dataset.classes, dataset.unseen_classes) == (CLASSES[:2], ["馬"])
    for split, samples in {"train": dataset.train, "val": dataset.validation, "Test": dataset.test}.items():
        assert sorted(map(bytes, samples.inputs)) == sorted(map(bytes, IMAGES[np.array(splits) == split]))
    assert dataset.skip_messages == ["extra/a/0.png is outside the training, validation and test directories."]


@pytest.mark.parametrize("has_splits", [False, True])
def test_load_dataset_keeps_duplicates_in_one_split(tmp_path, has_splits):
    duplicates = {f"{CLASSES[LABELS[index]]}/copy {index}.png": PNGS[index] for index in range(0, 60, 2)}
    duplicates |= {f"café/misfiled {index}.png": PNGS[index] for index in range(20, 30)}
    files = add_prefix("train", FILES) | add_prefix("test", duplicates) if has_splits else FILES | duplicates
    dataset = load_path(write_directory(tmp_path / "d", files))
    splits = dataset.train, dataset.validation, dataset.test
    assert (
        sum(len(set(split.content_hashes)) for split in splits)
        == len({key for split in splits for key in split.content_hashes})
        == 60
    )
    assert sum(map(len, splits)) + len(dataset.skip_messages) == len(files)


@pytest.mark.parametrize("kind", ["photos", "digits"])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_preprocessor_reproduces_training_inputs(tmp_path, kind, channel_count):
    rng = np.random.default_rng(0)
    files = {}
    for index, digit in enumerate(load_bundled_inputs(DataSpec("mnist"))[:12, ..., 0]):
        image = Image.fromarray(digit).resize((24, 24) if index < 3 else tuple(rng.integers(30, 90, 2).tolist()))
        if index % 2:
            image = ImageOps.colorize(image, "white", "red" if channel_count == 3 else "black")
        files[f"{index // 6}/{index}.png"] = encode_image(image, "JPEG" if index % 3 else "PNG")
    dataset = load_path(write_directory(tmp_path / "d", files), kind=kind, image_size=24)
    preprocessor = fit_preprocessor(dataset.train.inputs, kind)
    assert preprocessor.shape == (24, 24, channel_count)
    actual = [bytes(image) for split in (dataset.train, dataset.validation, dataset.test) for image in split.inputs]
    assert sorted(actual) == sorted(bytes(preprocessor(tmp_path / "d" / name)) for name in files)


@pytest.mark.parametrize("write", [write_directory, write_zip])
def test_load_dataset_skips_and_reports_invalid_files(tmp_path, write):
    invalid_files = {
        "café/a.png": b"",
        "café/b.jpg": PNGS[0][:300],
        "void/c.png": b"text",
        "馬/d.txt": b"",
        "e.png": PNGS[0],
    }
    path = write(tmp_path / "d", FILES | invalid_files)
    for dataset in (load_path(path), load_path(path)):
        assert get_identity(dataset) == get_identity(load_path(write_directory(tmp_path / "clean", FILES)))
        assert sorted(message.split()[0] for message in dataset.skip_messages) == sorted(invalid_files)


def test_image_cache_is_invalidated_by_any_change(tmp_path, monkeypatch):
    first, second = (encode_image(Image.fromarray(image), "BMP") for image in generate_colored_noise([0, 0], seed=1))
    directory = write_directory(tmp_path / "d", FILES | {"café/x.bmp": first})
    file = directory / "café" / "x.bmp"
    identities = [get_identity(load_path(directory))]
    with monkeypatch.context() as patch:
        patch.delattr(decoding, "_preprocess_records")
        assert get_identity(load_path(directory)) == identities[0]

    def replace_preserving_mtime():
        before = file.stat()
        file.write_bytes(second)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    moved = directory / "馬" / "x.bmp"
    for change in (
        replace_preserving_mtime,
        lambda: file.rename(moved),
        moved.unlink,
        lambda: moved.write_bytes(first),
    ):
        change()
        assert get_identity(load_path(directory)) not in identities
        identities.append(get_identity(load_path(directory)))


def write_oversized_zip(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        archive.writestr("a/0.png", PNGS[0])
        archive.infolist()[0].file_size = archives.MAX_ZIP_BYTES + 1
    return path.with_suffix(".zip")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:100])
    return path


FEATURES = np.ones((60, 4))
INVALID_INPUTS = {
    "contains no labeled images": lambda path: write_directory(path, {"0.png": PNGS[0]}),
    "no readable image: a/0.png is empty": lambda path: write_directory(path, {"a/0.png": b""}),
    "two seen classes.*has 'a'": lambda path: write_directory(path, {"a/0.png": PNGS[0]}),
    "'few' needs 5 distinct training samples.*has 1": lambda path: write_directory(
        path, FILES | {f"few/{index}.png": PNGS[0] for index in range(9)}
    ),
    "is not a data set": lambda path: write_directory(path, {"0.png": PNGS[0]}) / "0.png",
    "outside the archive": lambda path: write_zip(path, FILES | {"../0.png": PNGS[0]}),
    "'C:/0.png', a path outside": lambda path: write_zip(path, {"C:/0.png": PNGS[0]}),
    "over 4 GB": write_oversized_zip,
    r"d\.zip is damaged": lambda path: truncate_file(write_zip(path, FILES)),
    r"d\.npz is damaged": lambda path: truncate_file(write_npz(path, x=FEATURES)),
    r"d\.parquet is damaged": lambda path: truncate_file(write_table(path, image=PNGS)),
    "no column 'label'": lambda path: write_table(path, image=PNGS),
    "no column of encoded images": lambda path: write_table(path, label=LABELS),
    "no array 'images' or 'features'; it has 'a'": lambda path: write_npz(path, a=FEATURES),
    "no labels for 'x'": lambda path: write_npz(path, x=FEATURES),
    "'x' has 60 rows, but 'y' has 59": lambda path: write_npz(path, x=FEATURES, y=LABELS[1:]),
    "'x' contains NaN": lambda path: write_npz(path, x=FEATURES * np.nan, y=LABELS),
    "'y' contains 0.5": lambda path: write_npz(path, x=FEATURES, y=LABELS / 2),
    "'y' must be one-dimensional": lambda path: write_npz(path, x=FEATURES, y=FEATURES),
    "'y' contains 2, but the class names": lambda path: write_npz(path, x=FEATURES, y=LABELS, classes=["a", "b"]),
    "'y' is damaged or contains Python objects": lambda path: write_npz(path, x=FEATURES, y=LABELS.astype(object)),
    "'x_test' has shape": lambda path: write_npz(
        path, x_train=FEATURES, y_train=LABELS, x_test=FEATURES[:, 1:], y_test=LABELS
    ),
}


@pytest.mark.parametrize("cause", INVALID_INPUTS)
def test_load_dataset_raises_on_invalid_input(tmp_path, cause):
    with pytest.raises(GcmError, match=cause):
        load_path(INVALID_INPUTS[cause](tmp_path / "d"))


def test_load_dataset_skips_incomplete_parquet_rows(tmp_path):
    path = write_table(tmp_path / "d", image=[*PNGS, PNGS[0], None], label=[*LABELS.tolist(), None, 0])
    dataset = load_path(path)
    assert dataset.classes == ["0", "1", "2"]
    assert dataset.skip_messages == ["Row 61 of d.parquet has no label.", "Row 62 of d.parquet is empty."]
