import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import gcm
from gcm import checkpoint
from gcm.utils.files import read_json, write_json

DELETED = object()


@pytest.fixture
def run_directory(extract_run):
    directory = extract_run("shortcut")
    checkpoint.upgrade_run(directory)
    return directory


def edit_json(path, dotted_key, value):
    content = parent = read_json(path)
    *parent_keys, key = dotted_key.split(".")
    for parent_key in parent_keys:
        parent = parent[parent_key]
    if value is DELETED:
        del parent[key]
    else:
        parent[key] = value
    write_json(path, content)


@pytest.mark.parametrize(
    ("file_name", "dotted_key", "value", "message"),
    [
        ("config.json", "config.power", DELETED, "missing fields: power"),
        ("config.json", "config.powers", 1, "unknown field: powers"),
        ("config.json", "config.z_size", "large", "invalid field z_size = 'large'"),
        ("config.json", "config.power", 7, "power must be from 0.1 to 1, not 7"),
        ("config.json", "format_version", "2", "format_version must be an integer >= 1, not '2'"),
        ("model.json", "components", DELETED, "missing fields: components"),
        ("model.json", "components", ["classifier"], "components must include 'pixel_gcm'"),
        ("model.json", "preprocessor.digit_size", DELETED, "missing fields: preprocessor.digit_size"),
        ("model.json", "preprocessor.kind", "audio", "invalid field preprocessor.kind = 'audio'"),
        ("model.json", "preprocessor.color", 1, "unknown field: preprocessor.color"),
        ("model.json", "thresholds.softmax", None, "invalid field thresholds.softmax = None"),
        ("model.json", "thresholds.counterfactual", DELETED, "thresholds must include the gate 'counterfactual'"),
        ("model.json", "rejection_rate", 2, "rejection_rate must be from 0 to 1, not 2"),
    ],
)
def test_load_names_the_file_and_the_invalid_field(run_directory, file_name, dotted_key, value, message):
    edit_json(run_directory / file_name, dotted_key, value)
    with pytest.raises(gcm.GcmError, match=f"{file_name}: {message}"):
        gcm.load(run_directory, "cpu")


def test_attributes_are_stored_as_safetensors(extract_run):
    directory = extract_run("zero-shot")
    expected = np.array(read_json(directory / "model.json")["attributes"], np.float32)
    np.testing.assert_array_equal(checkpoint.load_manifest(directory).attributes, expected)
    checkpoint.upgrade_run(directory)
    assert "attributes" not in read_json(directory / "model.json")
    np.testing.assert_array_equal(checkpoint.load_manifest(directory).attributes, expected)
    save_file({"attributes": expected[:1]}, directory / "attributes.safetensors")
    with pytest.raises(gcm.GcmError, match="attributes must have one vector per class"):
        checkpoint.load_manifest(directory)
    (directory / "attributes.safetensors").unlink()
    with pytest.raises(gcm.GcmError, match=r"attributes\.safetensors is missing"):
        checkpoint.load_manifest(directory)


def test_load_follows_the_component_list(run_directory):
    assert "shortcut" in gcm.load(run_directory, "cpu").networks
    edit_json(run_directory / "model.json", "components", ["classifier", "pixel_gcm"])
    assert "shortcut" not in gcm.load(run_directory, "cpu").networks
    edit_json(run_directory / "model.json", "components", ["classifier", "pixel_gcm", "cgdl"])
    with pytest.raises(gcm.GcmError, match=r"cgdl\.safetensors is missing"):
        gcm.load(run_directory, "cpu")


@pytest.mark.slow
def test_load_manifest_of_an_old_format_does_not_import_torch(extract_run):
    code = (
        "import sys, pathlib; from gcm import checkpoint; "
        "print(checkpoint.load_manifest(pathlib.Path(sys.argv[1])).components, 'torch' in sys.modules)"
    )
    repository_root = checkpoint.find_run_directory("mnist").parent.parent
    output = subprocess.check_output([sys.executable, "-c", code, extract_run("retrieval")], cwd=repository_root)
    assert output.decode().strip() == "['classifier', 'feature_gcm'] False"
