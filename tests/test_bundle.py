import pytest

from gcm import checkpoint
from scripts import bundle


@pytest.mark.parametrize("name", ["", ".", "..", " ", "a/..", "../other", "a\\..", "{root}"])
def test_bundle_run_refuses_a_name_that_is_not_one_path_component(tmp_path, monkeypatch, name):
    existing_path = tmp_path / "checkpoints" / "a" / "model.json"
    existing_path.parent.mkdir(parents=True)
    existing_path.touch()
    monkeypatch.setattr(bundle, "get_resource_directory", lambda directory_name: tmp_path / directory_name)
    with pytest.raises(SystemExit, match="NAME must"):
        bundle.bundle_run(checkpoint.find_run_directory("mnist"), name.format(root=tmp_path))
    assert existing_path.exists()
