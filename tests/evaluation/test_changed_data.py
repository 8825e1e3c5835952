import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gcm
from gcm.analysis import testset_index
from gcm.cli import main
from gcm.config.presets import build_config
from gcm.data import loading
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.report_text import format_scores_csv
from gcm.training.run import train_model
from tests.helpers import generate_colored_noise


def list_true_classes(dataset):
    return [(dataset.classes + dataset.unseen_classes)[label] for label in dataset.test.labels]


def rename_first_unseen_class(dataset):
    """Renames the class to "zebra", which moves it to the end of the sorted classes."""
    seen_class_count = len(dataset.classes)
    order = [*range(seen_class_count), *np.roll(np.arange(seen_class_count, len(dataset.attributes)), -1)]
    return replace(
        dataset,
        unseen_classes=[*dataset.unseen_classes[1:], "zebra"],
        test=replace(dataset.test, labels=np.argsort(order)[dataset.test.labels]),
        class_attributes=dataset.attributes[order],
    )


def delete_first_unseen_class(dataset):
    renamed = rename_first_unseen_class(dataset)
    test = renamed.test[renamed.test.labels < len(dataset.attributes) - 1]
    return replace(
        renamed, unseen_classes=renamed.unseen_classes[:-1], test=test, class_attributes=renamed.attributes[:-1]
    )


@pytest.mark.parametrize("change", [rename_first_unseen_class, delete_first_unseen_class])
def test_changed_test_classes_get_present_names_and_a_notice(feature_run, monkeypatch, change):
    changed = change(feature_run.load_dataset())
    for module in (loading, testset_index):
        monkeypatch.setattr(module, "load_dataset", lambda _: changed)

    dataset = feature_run.load_dataset()
    report, scores = evaluate_model(feature_run, dataset)
    rows = list(csv.DictReader(io.StringIO(format_scores_csv(feature_run, dataset, scores))))
    assert report["test_data_changed"]
    assert [row["truth"] for row in rows] == list_true_classes(changed)
    assert np.mean([row["label"] == row["truth"] for row in rows if row["truth_seen"] == "0"]) > 0.5

    test_set = testset_index.TestSetIndex(feature_run)
    indices = test_set.filter_available(np.arange(len(test_set.sample_ids)))
    assert test_set.has_changed
    assert [test_set.get_true_class(index) for index in indices] == list_true_classes(changed)


def test_unchanged_test_data_gets_no_notice(feature_run):
    assert not testset_index.TestSetIndex(feature_run).has_changed


def test_load_dataset_names_a_test_class_without_stored_attributes(feature_run, monkeypatch):
    renamed = rename_first_unseen_class(feature_run.load_dataset())
    monkeypatch.setattr(loading, "load_dataset", lambda _: replace(renamed, class_attributes=renamed.attributes + 1))
    with pytest.raises(gcm.GcmError, match="'zebra' was added after training"):
        feature_run.load_dataset()


@pytest.mark.slow
def test_evaluate_follows_renamed_and_deleted_test_directories(tmp_path, capsys):
    for split, names in (("train", ["cat", "dog"]), ("test", ["cat", "dog", "ant", "bee", "cow"])):
        labels = np.repeat(np.arange(len(names)), 10)
        for index, pixels in enumerate(generate_colored_noise(labels, seed=len(names))):
            directory = tmp_path / "data" / split / names[labels[index]]
            directory.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(directory / f"{index}.png")
    settings = {"classifier_epochs": 2, "gcm_epochs": 2, "renderer_epochs": 0, "picture_size": 16}
    model = train_model(build_config(str(tmp_path / "data"), "quick", **settings), tmp_path / "run", "cpu")
    (tmp_path / "data" / "test" / "ant").rename(tmp_path / "data" / "test" / "zebra")
    shutil.rmtree(tmp_path / "data" / "test" / "bee")

    main(["evaluate", str(model.directory), "--predictions", str(tmp_path / "scores.csv")])
    assert "test data has changed" in capsys.readouterr().err
    rows = csv.DictReader(io.StringIO((tmp_path / "scores.csv").read_text(encoding="utf-8")))
    true_classes = {row["sample"]: row["truth"] for row in rows}
    assert set(true_classes.values()) == {"cat", "dog", "cow", "zebra"}
    test_set = testset_index.TestSetIndex(model)
    indices = test_set.filter_available(test_set.find_indices())
    assert {test_set.sample_ids[index]: test_set.get_true_class(index) for index in indices} == true_classes
