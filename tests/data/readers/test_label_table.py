"""A label table gives the same labels however a spreadsheet or a script wrote its cells."""

import pytest

from gcm.data.readers.image_finder import ImageFinder
from gcm.data.readers.label_table import read_label_table
from gcm.errors import GcmError

IMAGE_PATHS = [("images", f"{number}.png") for number in (1, 2, 3)]


def read_table(text, name="labels.csv"):
    return read_label_table((name,), text.encode(), ImageFinder(dict.fromkeys(IMAGE_PATHS, "")))


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("id,label\n1.0,0.0\n2.0,7.00\n3.0,7.5\n", ["0", "7", "7.5"]),
        ("id,label\n1.000e+00,0E+00\n2.000e+00,1.2E+01\n3.000e+00,3E8\n", ["0", "12", "3E8"]),
        ("id,cat,dog\n1,1E+00,0E+00\n2,0.0,1.0\n3,TRUE,\n", ["cat", "dog", "cat"]),
        ("id,label\n1,CAT\n2,cat\n3,cat\n", ["cat", "cat", "cat"]),
        ("id,label\n1,A\n2,a\n3,#N/A\n", ["A", "a", None]),
    ],
)
def test_read_label_table_normalizes_cells(text, expected_labels):
    entries = read_table(text)
    assert [entry.image_path for entry in entries] == IMAGE_PATHS
    assert [entry.label for entry in entries] == expected_labels


def test_read_label_table_normalizes_json_strings():
    (entry,) = read_table('{"file_name": "1.png", "label": " ze\\u0300bre "}', "metadata.jsonl")
    assert entry.label == "zèbre"


def test_read_label_table_names_the_invalid_one_hot_cell():
    with pytest.raises(GcmError, match="not one-hot columns because of '#REF!' on line 3"):
        read_table("id,cat,dog\n1,1,0\n2,#REF!,1\n3,0,1\n")
