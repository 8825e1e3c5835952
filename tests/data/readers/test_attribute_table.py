"""A spreadsheet export gives the attributes of the clean table, or an error that names the cause."""

import csv
import io

import numpy as np
import pytest

from gcm.data.dataset import Dataset, Samples
from gcm.data.loading import DataSpec, load_dataset, load_test_split
from gcm.data.readers.attribute_table import attach_attributes
from gcm.errors import GcmError
from scripts.make_example_folder import write_example

NO_SAMPLES = Samples(np.zeros((0, 1)), np.zeros(0))
ANIMALS = Dataset(["cat", "grizzly_bear"], ["Zèbre"], NO_SAMPLES, NO_SAMPLES, NO_SAMPLES)
DIGITS = Dataset(["0", "1", "2"], [], NO_SAMPLES, NO_SAMPLES, NO_SAMPLES)
CLEAN_TABLE = "class,furry,big\ncat,1,0\ngrizzly bear,1,1\nzèbre,0,1\n"


@pytest.fixture
def read_table(tmp_path):
    def read_table(text, unseen=(), encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return attach_attributes(ANIMALS, str(tmp_path / "table.csv"), unseen)

    return read_table


@pytest.mark.parametrize("seed", range(40))
def test_attach_attributes_reads_spreadsheet_exports(read_table, seed):
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    attributes = ["big, heavy", "毛", "legs; all", "speed"][: rng.integers(1, 5)]
    values = rng.normal(0, 30, (4, len(attributes))).round(2)
    decimal_mark = choose(".", ",")
    respell = choose(str, str.upper, lambda name: f" {name.replace(' ', '+')} ")
    names = [*map(respell, ["cat", "grizzly bear", "zèbre"]), "whale"]
    rows = [
        [names[row], *(str(value).replace(".", decimal_mark) for value in values[row])] for row in rng.permutation(4)
    ]
    rows.insert(rng.integers(4), choose([], [""] * 3))
    title = choose([], [["Animals"], []], [["Saved by", "me"]], [["sep=;"]])
    footer = choose([], [["From a field guide."]], [["Total", *values.sum(0)]])
    left_padding = choose([], [""])
    right_padding = choose([], ["", ""])
    text = io.StringIO()
    csv.writer(
        text, delimiter=choose(*",;\t"), lineterminator=choose("\n", "\r\n", "\r"), quoting=choose(csv.QUOTE_ALL, 0)
    ).writerows(
        [*left_padding, *row, *right_padding]
        for row in [*title, [choose("class", "", "Animal"), *attributes], *rows, *footer]
    )
    dataset = read_table(text.getvalue(), encoding=choose("utf-8", "utf-8-sig"))
    assert (dataset.unseen_classes, dataset.attribute_names) == (["Zèbre", "whale"], attributes)
    assert np.array_equal(dataset.class_attributes, values.astype(np.float32))


@pytest.mark.parametrize(
    ("delimiter", "cells", "values"),
    [
        (",", ["1.234", "2", "3"], [1.234, 2, 3]),
        (";", ["1,234", "0,5", "3"], [1.234, 0.5, 3]),
        (";", ["TRUE", "no", "50%"], [1, 0, 0.5]),
        ("\t", ["1E-2", "\N{MINUS SIGN}2", ".5"], [0.01, -2, 0.5]),
    ],
)
def test_attach_attributes_parses_number_formats(read_table, delimiter, cells, values):
    rows = zip(["class", "cat", "grizzly bear", "zèbre"], ["size", *cells], strict=True)
    assert np.allclose(read_table("\n".join(map(delimiter.join, rows))).class_attributes[:, 0], values)


def test_attach_attributes_adds_only_requested_unseen_classes(read_table):
    table = CLEAN_TABLE + "whale,0,1\nyeti,?,\n"
    assert read_table(table, ("zèbre",)).unseen_classes == ["Zèbre"]
    assert read_table(table, ("zèbre", "Whale")).unseen_classes == ["Zèbre", "whale"]
    with pytest.raises(GcmError, match="'dodo' to hold out has no samples, and no row"):
        read_table(table, ("dodo",))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CLEAN_TABLE.replace("cat,1,0\n", ""), "no row for the class 'cat'"),
        (CLEAN_TABLE + "CAT,1,0", "'cat' is on both line 2 and line 5"),
        (CLEAN_TABLE + "yak,1,1\nYak,1,1", "'yak' is on both line 5 and line 6"),
        (CLEAN_TABLE + ",1,1", "line 5: the class name is missing"),
        (CLEAN_TABLE.replace("cat,1", "cat,"), "line 2: 'furry' of 'cat' is empty"),
        (CLEAN_TABLE.replace("cat,1", "cat,nan"), "line 2: 'furry' of 'cat' is 'nan'"),
        (CLEAN_TABLE.replace("cat,1", "cat,0,5"), "line 2: '0' is in a column that has no heading"),
        (CLEAN_TABLE.replace("cat,1", 'cat,"1,234"'), "line 2.*'1,234', which is ambiguous"),
        (CLEAN_TABLE.replace(",", ";").replace("cat;1", "cat;1.234"), "line 2.*'1.234', which is ambiguous"),
        (CLEAN_TABLE.replace("big", "furry"), "line 1: the attribute 'furry' is the heading of several"),
        (CLEAN_TABLE.replace("class,furry,big", "yak,1,1"), "has no header"),
        ("", "no row with a class"),
    ],
)
def test_attach_attributes_raises_on_invalid_table(read_table, table, cause):
    with pytest.raises(GcmError, match=f"table.csv.*{cause}"):
        read_table(table)


def test_attach_attributes_raises_on_non_utf8_encoding(read_table):
    with pytest.raises(GcmError, match="CSV UTF-8"):
        read_table(CLEAN_TABLE, encoding="cp1252")


def test_load_dataset_attaches_attributes_to_benchmark(tmp_path):
    (tmp_path / "table.csv").write_text("digit,value\n" + "".join(f"{digit},{digit}\n" for digit in range(11)))
    spec = DataSpec("digits", attributes_path=str(tmp_path / "table.csv"))
    dataset = load_dataset(spec)
    assert dataset.unseen_classes == ["0", "1", "5", "9", "10"]
    assert dataset.attributes[:, 0].tolist() == [int(name) for name in dataset.classes + dataset.unseen_classes]
    assert np.array_equal(load_test_split(spec).labels, dataset.test.labels)


@pytest.mark.slow
def test_load_dataset_reads_worked_example_as_zero_shot(tmp_path):
    write_example(tmp_path)
    table = str(tmp_path / "attributes.csv")
    dataset = load_dataset(DataSpec(str(tmp_path / "pictures"), 1, ("green 7", "red 0"), table, "digits", 28))
    assert (len(dataset.classes), dataset.unseen_classes, dataset.skip_messages) == (10, ["green 7", "red 0"], [])
    assert np.array(dataset.attribute_names)[dataset.attributes[10] == 1].tolist() == ["digit 7", "green"]
    assert dataset.test.inputs[dataset.test.labels == 10].max((0, 1, 2)).tolist() == [0, 255, 0]


@pytest.mark.parametrize(
    "table",
    [
        ",class,loop,straight\n0,2,0,0\n1,0,1,0\n2,1,0,1\n",
        "Unnamed: 0.1,Unnamed: 0,class,loop,straight\n0,0,2,0,0\n1,1,0,1,0\n2,2,1,0,1\n",
        '"";"Class";"loop";"straight"\n"1";2;0;0\n"2";0;1;0\n"3";1;0;1\n',
        "id,class_name,loop,straight\n0,2,0,0\n1,0,1,0\n2,1,0,1\n",
        ",digit,loop,straight\n1,2,0,0\n2,0,1,0\n3,1,0,1\n",
        ",class,loop,straight\n0,2.0,0,0\n1,0.0,1,0\n2,1.0,0,1\n",
        "loop,straight,class\n0,0,2\n1,0,0\n0,1,1\n",
        "class,,loop,straight\n2,0,0,0\n0,1,1,0\n1,2,0,1\n",
        "class,loop,straight,\n2,0,0,3\n0,1,0,1\n1,0,1,2\nTotal,1,1,\n",
        "class,Unnamed: 0,loop,id,straight\n2,0,0,1,0\n0,1,1,2,0\n1,2,0,3,1\n",
        ",loop,straight\n0,1,0\n1,0,1\n2,0,0\n",
    ],
)
def test_attach_attributes_matches_rows_by_class_column(tmp_path, table):
    (tmp_path / "table.csv").write_text(table)
    dataset = attach_attributes(DIGITS, str(tmp_path / "table.csv"))
    assert (dataset.attribute_names, dataset.unseen_classes) == (["loop", "straight"], [])
    assert dataset.attributes.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_attach_attributes_ignores_index_column_before_text_classes(read_table):
    dataset = read_table(",animal,furry,big\n0,cat,1,0\n1,grizzly bear,1,1\n2,zèbre,0,1\n")
    assert dataset.attribute_names == ["furry", "big"]
    assert np.array_equal(dataset.attributes, read_table(CLEAN_TABLE).attributes)


def test_attach_attributes_raises_on_ambiguous_class_column(tmp_path):
    (tmp_path / "table.csv").write_text(",digit,loop\n0,2,0\n1,0,1\n2,1,0\n")
    with pytest.raises(GcmError, match="columns 1 and 2 both contain the class names"):
        attach_attributes(DIGITS, str(tmp_path / "table.csv"))


def test_attach_attributes_raises_if_only_index_column_matches(tmp_path):
    (tmp_path / "table.csv").write_text(",class,loop\n0,12,0\n1,10,1\n2,11,0\n")
    with pytest.raises(GcmError, match="the column 'class' contains none of the classes"):
        attach_attributes(DIGITS, str(tmp_path / "table.csv"))


def test_attach_attributes_keeps_an_attribute_named_index(read_table):
    assert read_table(CLEAN_TABLE.replace("big", "index")).attribute_names == ["furry", "index"]
