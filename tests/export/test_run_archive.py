"""Tests of `gcm export --out FILE.zip` and `gcm relocate`."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import gcm
from gcm import checkpoint
from gcm.analysis.testset_index import TestSetIndex
from gcm.checkpoint.relocation import relocate_data
from gcm.cli import main
from gcm.export.run_archive import export_run
from gcm.rendering.retrieval import PLACEHOLDER_NOTICE
from tests.helpers import write_photos


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_export_holds_no_image_and_no_path(backbone_run, tmp_path, tmp_path_factory, capsys):
    directory = shutil.copytree(backbone_run.directory, tmp_path / "run")
    for name in ("skipped.txt", "notes.json", "extra.safetensors", "backbone/README.md"):
        (directory / name).write_text("private-file.png")
    main(["export", str(directory), "--out", str(tmp_path / "run.zip")])
    assert "No image." in capsys.readouterr().out
    members = read_members(tmp_path / "run.zip")
    content = b"".join(members.values())
    assert not [name for name in members if name.endswith(".png") or name.startswith("training")]
    assert tmp_path_factory.getbasetemp().name.encode() not in content
    assert b".png" not in content
    dataset = backbone_run.load_dataset()
    images = np.concatenate([dataset.train.inputs, dataset.validation.inputs, dataset.test.inputs])
    assert not any(image[0].tobytes() in content for image in images)

    model = gcm.load(tmp_path / "run.zip", "cpu")
    assert model.predict(images[:5]) == backbone_run.predict(images[:5])
    explanation = model.explain(images[0])
    assert explanation.counterfactuals.shape == (4, *images[0].shape)
    assert (explanation.counterfactuals == explanation.counterfactuals[0, ..., :1]).all()  # One gray image.
    assert explanation.build_figure_data().retrieval_notice == PLACEHOLDER_NOTICE
    assert TestSetIndex(model).find_default_index() is None


@pytest.mark.parametrize("fixture_name", ["backbone_run", "feature_run"])
def test_export_with_images_lets_recipient_browse_test_samples(fixture_name, request, tmp_path):
    original = TestSetIndex(request.getfixturevalue(fixture_name))
    contents = export_run(original, tmp_path / "run.zip", include_images=True)
    count = len(original.sample_ids)
    assert f"IMAGES: {count} of the {count} test samples." in contents
    imported = TestSetIndex(gcm.load(tmp_path / "run.zip", "cpu"))
    assert imported.is_complete
    assert not imported.has_training_data
    for index in (0, count - 1):
        np.testing.assert_array_equal(imported.get_image(index), original.get_image(index))
        np.testing.assert_array_equal(*(each.explain_sample(index).counterfactuals for each in (imported, original)))
    export_run(imported, tmp_path / "forwarded.zip")
    assert "test_samples.safetensors" not in read_members(tmp_path / "forwarded.zip")


def test_data_directory_with_benchmark_name_stays_user_data(tmp_path):
    directory = shutil.copytree(checkpoint.find_run_directory("mnist"), tmp_path / "run")
    checkpoint.save_config(directory, replace(checkpoint.load_config(directory), dataset=str(tmp_path / "mnist")))
    export_run(TestSetIndex(gcm.load(directory, "cpu")), tmp_path / "run.zip")
    assert gcm.load(tmp_path / "run.zip", "cpu").config.benchmark is None


@pytest.mark.parametrize(
    ("name", "expected_message"), [("photos.zip", "not an exported run"), ("a.tar", "must end in")]
)
def test_export_refuses_invalid_output_path(tmp_path, capsys, name, expected_message):
    content = write_photos(tmp_path, samples_per_class=1).read_bytes()
    with pytest.raises(SystemExit):
        main(["export", "mnist", "--out", str(tmp_path / name)])
    assert expected_message in capsys.readouterr().err
    assert (tmp_path / "photos.zip").read_bytes() == content


def test_relocate_accepts_only_the_training_data(backbone_run, tmp_path, capsys, empty_directories):
    path = tmp_path / "run.zip"
    export_run(TestSetIndex(backbone_run), path)
    with pytest.raises(gcm.GcmError, match="gcm relocate"):
        gcm.load(path, "cpu").load_dataset()
    with pytest.raises(SystemExit):
        main(["relocate", str(path), "--dataset", str(write_photos(tmp_path / "other", samples_per_class=19))])
    assert "fingerprint" in capsys.readouterr().err
    assert not TestSetIndex(gcm.load(path, "cpu")).is_complete

    main(["relocate", str(path), "--dataset", str(shutil.copy(backbone_run.config.dataset, tmp_path / "moved.zip"))])
    test_set = TestSetIndex(gcm.load(path, "cpu"))
    np.testing.assert_array_equal(test_set.get_image(0), TestSetIndex(backbone_run).get_image(0))
    np.testing.assert_array_equal(test_set.model.renderer.images, backbone_run.renderer.images)
    export_run(test_set, tmp_path / "again.zip")
    assert tmp_path.name.encode() not in b"".join(read_members(tmp_path / "again.zip").values())


def test_relocate_checks_the_attributes_table(backbone_run, tmp_path):
    directory = shutil.copytree(backbone_run.directory, tmp_path / "run")
    checkpoint.save_config(directory, replace(backbone_run.config, attributes=str(tmp_path / "deleted.csv")))
    assert not TestSetIndex(gcm.load(directory, "cpu")).has_training_data
    for name, vectors in {"same": np.eye(4), "other": np.eye(4)[::-1]}.items():
        rows = [",".join([label, *map(str, row)]) for label, row in zip(backbone_run.classes, vectors, strict=True)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["class,a,b,c,d", *rows]), encoding="utf-8")
    with pytest.raises(gcm.GcmError, match=r"deleted\.csv' is missing too"):
        relocate_data(directory, backbone_run.config.dataset)
    with pytest.raises(gcm.GcmError, match="other attributes"):
        relocate_data(directory, attributes_path=str(tmp_path / "other.csv"))
    relocate_data(directory, attributes_path=str(tmp_path / "same.csv"))
    assert TestSetIndex(gcm.load(directory, "cpu")).is_complete


def test_export_computes_missing_validation_scores_so_that_recipient_can_calibrate(backbone_run, tmp_path):
    directory = shutil.copytree(backbone_run.directory, tmp_path / "run")
    (directory / "validation_scores.safetensors").unlink()
    export_run(TestSetIndex(gcm.load(directory, "cpu")), tmp_path / "run.zip")
    actual, expected = (gcm.load(run, "cpu", accept_rate=0.6) for run in (tmp_path / "run.zip", backbone_run.directory))
    assert actual.threshold == pytest.approx(expected.threshold)


def test_relocate_names_the_stored_features_of_a_module_run(backbone_run, tmp_path):
    directory = shutil.copytree(backbone_run.directory, tmp_path / "run")
    (directory / "module.safetensors").touch()
    with pytest.raises(gcm.GcmError, match="GCM_HOME/stored"):
        relocate_data(directory, str(tmp_path))
