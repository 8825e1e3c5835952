"""Training and prediction see the same regular files, whatever links a directory contains."""

import os

import pytest
from PIL import Image

from gcm.data.file_tree import walk_directory
from gcm.inference.batch import find_image_files
from tests.data.helpers import load_path, write_directory
from tests.helpers import encode_image, generate_colored_noise


def create_link(path, target):
    try:
        path.symlink_to(target, target_is_directory=True)
    except OSError:
        pytest.skip("This account cannot create symbolic links.")


def test_predict_and_train_follow_links_once(tmp_path, empty_directories):
    images = generate_colored_noise([0] * 6 + [1] * 6)
    names = [f"{'images/a' if index < 6 else 'storage/b'}/{index}.png" for index in range(12)]
    write_directory(tmp_path, {name: encode_image(Image.fromarray(images[index])) for index, name in enumerate(names)})
    root = tmp_path / "images"
    for link, target in [
        ("images/b", "storage/b"),
        ("images/a/to_b", "storage/b"),
        ("storage/b/to_a", "images/a"),
        ("images/a/to_parent", ""),
        ("images/a/broken", "missing"),
    ]:
        create_link(tmp_path / link, tmp_path / target)
    image_files, skip_reasons = find_image_files([root])
    assert sorted(image_files) == sorted(root / name.partition("/")[2] for name in names)
    assert skip_reasons == {
        root / "a/broken": "is a broken link",
        root / "a/to_b": "is the same directory as b",
        root / "b/to_a": "is the same directory as a",
    }
    dataset = load_path(root)
    assert (len(dataset.train) + len(dataset.validation) + len(dataset.test), len(dataset.skip_messages)) == (12, 3)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
def test_walk_directory_skips_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    tree = walk_directory(tmp_path)
    assert (tree.files, tree.skip_reasons) == ([], {("pipe.png",): "is not a regular file"})


def test_walk_directory_is_linear_in_depth(tmp_path, monkeypatch):
    depth = 60
    write_directory(tmp_path, {"d/" * depth + "0.png": b""})
    calls = []
    for name in ("stat", "lstat"):
        function = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda *args, call=function, **kwargs: calls.append(args) or call(*args, **kwargs)
        )
    assert walk_directory(tmp_path).files == [("d",) * depth + ("0.png",)]
    assert len(calls) < 5 * depth
