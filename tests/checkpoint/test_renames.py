import numpy as np

from gcm.checkpoint.migrations.renames import Renames

RENAMES = Renames(
    files={"maps/points.safetensors": "maps/embeddings.safetensors"},
    tensor_keys={"*": {"centre": "center"}, "guide": {"up": "upsample", "up.0": "first"}},
    json_keys={"model": {"share": "rate"}},
)


def test_rename_file_changes_only_listed_paths_and_is_invertible():
    names = {
        "maps/points.safetensors": "maps/embeddings.safetensors",
        "points.safetensors": "points.safetensors",
        "guide/config.json": "guide/config.json",
    }
    for old_name, new_name in names.items():
        assert RENAMES.rename_file(old_name) == new_name
        assert RENAMES.restore_file_name(new_name) == old_name


def test_rename_arrays_replaces_whole_segments_and_prefers_the_longest():
    arrays = dict.fromkeys(["network.up.1.centre", "up.0.bias", "up_low.centres"], np.zeros(1))
    assert list(RENAMES.rename_arrays("guide", arrays)) == ["network.upsample.1.center", "first.bias", "up_low.centres"]
    assert list(RENAMES.rename_arrays("other", arrays)) == ["network.up.1.center", "up.0.bias", "up_low.centres"]


def test_rename_document_renames_nested_keys_but_not_class_names():
    manifest = {"classes": ["guide", "share"], "components": ["guide"], "report": {"share": 1}}
    expected = {"classes": ["guide", "share"], "components": ["guide"], "report": {"rate": 1}}
    assert RENAMES.rename_document("model", manifest) == expected
    assert RENAMES.rename_document("history", [{"stage": "guide", "share": 1}]) == [{"stage": "guide", "share": 1}]
