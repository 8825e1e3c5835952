"""Every layout of splits, classes and label tables gives the clean data set, or an error that names the cause."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gcm.data.loading import summarize_dataset
from gcm.data.readers.image_tree import index_image_tree
from gcm.data.split_summary import SplitSummary
from gcm.errors import GcmError
from tests.data.helpers import get_identity, load_path, seeded, write_directory, write_npz, write_table, write_zip
from tests.helpers import encode_image, generate_colored_noise, write_xlsa17

pytestmark = pytest.mark.usefixtures("empty_directories")

CLASSES = ["bullet_train", "cat", "test tube"]
SPLIT_COUNTS = {"train": 6, "validation": 2, "test": 2}
SAMPLES = [(split, name) for split, count in SPLIT_COUNTS.items() for name in CLASSES for _ in range(count)]
IMAGES = generate_colored_noise([CLASSES.index(name) for _, name in SAMPLES])
PNGS = [encode_image(Image.fromarray(image)) for image in IMAGES]
CLEAN_FILES = {f"{split}/{name}/{index}.png": PNGS[index] for index, (split, name) in enumerate(SAMPLES)}


def index_files(files):
    readers = {tuple(name.split("/")): lambda content=content: content for name, content in files.items()}
    return index_image_tree(Path("data"), readers)


def list_samples(sample_index):
    return sorted((record.split, record.label, record.read_content()) for record in sample_index.records)


def build_tree(directories, tables=None):
    """Returns five images in each of the space-separated `directories`, and the text files in `tables`."""
    files = {f"{directory}/{index}.png": b"" for directory in directories.split() for index in range(5)}
    return files | {name: text.encode() for name, text in (tables or {}).items()}


def format_table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode()


EXPECTED_SAMPLES = sorted((*sample, content) for sample, content in zip(SAMPLES, PNGS, strict=True))
split_names = st.builds(
    lambda words, template, change_case: {
        split: template.format(change_case(word)) for split, word in zip(SPLIT_COUNTS, words, strict=True)
    },
    st.tuples(
        st.sampled_from(["train", "training"]),
        st.sampled_from(["val", "valid", "validation", "dev"]),
        st.sampled_from(["test", "testing", "eval"]),
    ),
    st.sampled_from(["{}", "{}_set", "seg_{}", "{} data", "{}2017", "{}set", "{}Images", "01-{}"]),
    st.sampled_from([str.lower, str.title]),
)
wrappers = st.sampled_from(["", "archive/", "pets/pets/", "train_test_split/images/", "my_test_data/"])


@pytest.mark.slow
@seeded(100)
@given(
    split_names,
    wrappers,
    st.sampled_from(
        [
            "{split}/{name}",
            "{split}/{split}/{name}",
            "{split}/images/{name}",
            "{split}/pets/{name}",
            "{split}/{name}/images",
            "{split}/{name}/{name}",
            "{split}/{name}/{parity}",
            "{name}/{split}",
        ]
    ),
)
def test_index_separates_splits_from_classes(directories, wrapper, template):
    files = {
        f"{wrapper}{template.format(split=directories[split], name=name, parity=index % 2)}/{index}.png": PNGS[index]
        for index, (split, name) in enumerate(SAMPLES)
    }
    sample_index = index_files(files)
    assert (list_samples(sample_index), sample_index.skip_messages) == (EXPECTED_SAMPLES, [])


@pytest.mark.slow
@seeded(100)
@given(
    split_names,
    wrappers,
    st.sampled_from(["in each split", "beside each split", "one directory", "split column"]),
    st.sampled_from(["label", "unusual heading", "index column", "one-hot", "no header", "boxes", "json"]),
    st.sampled_from(["path", "name", "stem"]),
    st.sampled_from(",;\t"),
)
def test_index_reads_label_tables(directories, wrapper, location, table_format, reference_format, delimiter):
    files = {}
    rows_by_table = {}
    for index, (split, name) in enumerate(SAMPLES):
        directory = directories[split]
        number = index - SAMPLES.index((split, CLASSES[0]))  # The splits reuse file names.
        table, table_directory, image = {
            "in each split": (f"{directory}/_classes", f"{directory}/", f"images/{number}.png"),
            "beside each split": (directory, "", f"{directory}/{number}.png"),
            "one directory": (f"{directory}_labels", "", f"images/{index}.png"),
            "split column": ("metadata", "", f"images/{index}.png"),
        }[location]
        files[wrapper + table_directory + image] = PNGS[index]
        reference = {"path": image, "name": Path(image).name, "stem": Path(image).stem}[reference_format]
        row = {
            "unusual heading": {"id": reference, "animal": name},
            "index column": {"": len(SAMPLES) - index, "image_id": reference, "age": 3, "Class": name},
            "one-hot": {"filename": reference} | {f" {other}": int(other == name) for other in CLASSES},
            "boxes": {"file": reference, "label": name, "left": 0, "top": 1, "right": 31, "bottom": 31},
        }.get(table_format, {"file_name": reference, "label": name})
        rows_by_table.setdefault(wrapper + table, []).append(
            row | ({"split": directory} if table == "metadata" else {})
        )
    for table, rows in rows_by_table.items():
        if table_format == "json":
            files[f"{table}.jsonl"] = "\n".join(map(json.dumps, rows)).encode()
        else:
            header = [] if table_format in ("no header", "boxes") and location != "split column" else [rows[0].keys()]
            files[f"{table}.csv"] = format_table(header + [row.values() for row in rows], delimiter)
    sample_index = index_files(files)
    assert (list_samples(sample_index), sample_index.skip_messages) == (EXPECTED_SAMPLES, [])


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ("train car bus", "train:bus train:car train:train"),
        ("bullet_train test_tube", "train:bullet_train train:test_tube"),
        ("valid invalid", "train:invalid train:valid"),
        ("train/images car/images", "train:car train:train"),
        ("cat/indoor cat/outdoor dog/indoor dog/outdoor", "train:cat train:dog"),
        ("train/a train/b test", "train:a train:b"),
        ("train/a train/b val/images", "train:a train:b"),
        ("train/a train/b test/unknown", "train:a train:b"),
        ("seg_train/a seg_train/b seg_test/seg_test seg_pred", "train:a train:b"),
        ("train/a train/b unlabeled", "train:a train:b"),
        ("train/a train/b test/c", "test:c train:a train:b"),
        ("train/a/x train/b/x test/a/x", "test:a train:a train:b"),
        ("train/a train/b test/c/images", "test:c train:a train:b"),
        ("cells/a cells/b cells/cells/a cells/cells/b", "train:a train:b"),
        ("a b -1", "train:a train:b"),
        ("unknown", "train:unknown"),
    ],
)
def test_index_finds_only_real_classes(directories, expected):
    files = build_tree(directories)
    sample_index = index_files(files)
    assert sorted({f"{record.split}:{record.label}" for record in sample_index.records}) == expected.split()
    assert len(sample_index.records) + len(sample_index.skip_messages) == len(files)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (build_tree("train test"), "no labeled images: train/0.png is not in a class directory"),
        (build_tree("train test/a test/b"), "no labeled images"),
        (build_tree("train test_public"), "no labeled images"),
        (build_tree("images"), "no table such as labels.csv"),
        (build_tree("train/steam train/diesel car"), "'train' may be a split or a class, because 'car'"),
        (build_tree("a b test/a test/b"), "'test' may be a split or a class"),
        (build_tree("x/train/a x/train/b x/test/a y/train/a"), "'x' may be a class or a whole data set"),
        (build_tree("images/a images/b masks/a masks/b"), "'images' is not a class"),
        (build_tree("a b more/a more/b/x"), "'more' repeats the class directories 'a', 'b'"),
        (build_tree("val/a val/b test/a test/b"), "no training split"),
        (build_tree("x", {"labels.csv": "file,age,sex\n0.png,3,f"}), "no column 'label'; it has 'file', 'age', 'sex'"),
        (build_tree("x", {"_classes.csv": "file,a,b\n0.png,1,1"}), "line 2: '0.png' has the labels 'a', 'b'"),
        (build_tree("x", {"labels.csv": "0.png,a\n0.png,b"}), r"'a' \(labels.csv, line 1\) and 'b'"),
        (build_tree("part1 part2", {"labels.csv": "0.png,a"}), "'0.png' may be part1/0.png or part2/0.png"),
        (build_tree("a b", {"labels.csv": "file,label\na/0.png,x\na/1.png,y"}), "the directory 'a' has images labeled"),
    ],
)
def test_summarize_dataset_raises_on_ambiguous_layout(tmp_path, files, cause):
    with pytest.raises(GcmError, match=cause):
        summarize_dataset(str(write_zip(tmp_path / "d", files)))


def test_index_ignores_tables_without_ground_truth():
    tables = {
        "train.csv": "id,site,target\n0,p,0.0\n1,p,1.0\n2,q,-1\n3,q,\n9,q,1",
        "test.csv": "id,site\n0,p\n1,q",
        "sample_submission.csv": "id,target\n0,0\n1,0",
    }
    sample_index = index_files(build_tree("train test", tables))
    assert [(record.name, record.label) for record in sample_index.records] == [
        ("train/0.png", "0"),
        ("train/1.png", "1"),
    ]
    assert "train.csv, line 6: there is no image '9'." in sample_index.skip_messages
    assert "train/2.png has the label -1, which means unlabeled." in sample_index.skip_messages


def test_index_skips_held_out_labels_that_match_no_class_directory():
    sample_index = index_files(build_tree("train/a train/b test", {"test.csv": "file,label\ntest/0.png,0"}))
    assert {record.label for record in sample_index.records} == {"a", "b"}
    assert "none of the labels '0' is the name of a class directory" in sample_index.skip_messages[0]


def write_tiny_imagenet(path):
    files = {}
    rows = []
    for index, (split, name) in enumerate(SAMPLES):
        directory = {"train": f"train/{name}/images", "validation": "val/images", "test": f"test/{name}"}[split]
        files[f"{directory}/{index}.png"] = PNGS[index]
        rows += [[f"{index}.png", name, 0, 0, 31, 31]] if split == "validation" else []
    return write_zip(path, files | {"val/val_annotations.txt": format_table(rows, "\t")})


def write_parquet_splits(path, build_cell, names=("train", "dev", "eval")):
    write_directory(path, {f"images/{index}.png": content for index, content in enumerate(PNGS)})
    for split, name in zip(SPLIT_COUNTS, names, strict=True):
        indices = [index for index, sample in enumerate(SAMPLES) if sample[0] == split]
        labels = [SAMPLES[index][1] for index in indices]
        write_table(path / "data" / f"{name}-00000", image=list(map(build_cell, indices)), label=labels)
    return path


def write_npz_splits(path):
    splits, labels = np.array(SAMPLES).T
    arrays = {}
    for split, name in zip(SPLIT_COUNTS, ("train", "dev", "eval"), strict=True):
        arrays |= {f"x_{name}": IMAGES[splits == split], f"y_{name}": labels[splits == split]}
    return write_npz(path, **arrays)


WRITERS = {
    "Tiny ImageNet": write_tiny_imagenet,
    "parquet": lambda path: write_parquet_splits(path, PNGS.__getitem__),
    "path-only parquet": lambda path: write_parquet_splits(
        path, lambda index: {"bytes": None, "path": f"images/{index}.png"}
    ),
    "moved parquet": lambda path: write_parquet_splits(path, lambda index: rf"C:\old\images\{index}.png"),
    "npz": write_npz_splits,
}


@pytest.mark.parametrize("layout", WRITERS)
def test_load_dataset_keeps_held_out_splits(tmp_path, layout):
    dataset = load_path(WRITERS[layout](tmp_path / "d"))
    assert get_identity(dataset) == get_identity(load_path(write_directory(tmp_path / "clean", CLEAN_FILES)))
    assert SplitSummary.from_dataset(dataset) == SplitSummary(CLASSES, [], 18, 6, 6)


def test_load_dataset_skips_parquet_file_of_unknown_split(tmp_path):
    dataset = load_path(write_parquet_splits(tmp_path / "d", PNGS.__getitem__, ("train", "ood", "test")))
    assert len(dataset.train) + len(dataset.validation) == 18
    assert dataset.skip_messages == ["data/ood-00000.parquet is outside the training, validation and test splits."]


def test_load_dataset_names_missing_file_of_parquet_row(tmp_path):
    with pytest.raises(GcmError, match=r"Row 1 of d\.parquet refers to the file 'a\.png', which does not exist"):
        load_path(write_table(tmp_path / "d", image=["a.png"], label=[0]))


@pytest.mark.parametrize("file_format", ["npz", "named npz", "parquet"])
def test_load_dataset_skips_label_minus_one(tmp_path, file_format):
    labels = np.arange(len(IMAGES)) % 3 - 1
    path = {
        "npz": lambda: write_npz(tmp_path / "d", x=IMAGES, y=labels),
        "named npz": lambda: write_npz(tmp_path / "d", x=IMAGES, y=labels, classes=["0", "1"]),
        "parquet": lambda: write_table(tmp_path / "d", image=PNGS, label=labels),
    }[file_format]()
    dataset = load_path(path)
    assert (dataset.classes, dataset.unseen_classes) == (["0", "1"], [])
    assert ["the label -1" in message for message in dataset.skip_messages] == [True] * 10


def test_load_dataset_names_label_minus_one_as_cause_of_single_class(tmp_path):
    with pytest.raises(GcmError, match=r"only the class '1'.*the label -1"):
        load_path(write_npz(tmp_path / "d", x=IMAGES, y=[-1, 1] * 15))


@pytest.mark.parametrize("unseen_classes", [(), ("cat",)])
@pytest.mark.parametrize("has_splits", [False, True])
def test_split_summary_predicts_loaded_splits(tmp_path, has_splits, unseen_classes):
    files = {name if has_splits else name.partition("/")[2]: content for name, content in CLEAN_FILES.items()}
    path = write_directory(tmp_path / "d", files)
    expected = SplitSummary.from_dataset(load_path(path, unseen_classes=unseen_classes))
    assert SplitSummary.from_summary(summarize_dataset(str(path)), unseen_classes) == expected


def test_split_summary_describes_xlsa17(tmp_path):
    summary = SplitSummary.from_summary(summarize_dataset(str(write_xlsa17(tmp_path / "d", 2, 1))))
    assert summary == SplitSummary.from_dataset(load_path(tmp_path / "d"))
    assert summary.describe() == (
        "Found 2 seen classes ('Bird 2', 'Bird 3') and 1 unseen ('Bird 1'). "
        "The splits have 26 training, 4 validation and 30 test samples."
    )
