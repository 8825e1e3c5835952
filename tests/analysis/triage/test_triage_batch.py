import copy
import csv
import io
from collections import Counter

import pytest

from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.batch import TriageBatch
from gcm.analysis.triage.files import BatchFile, list_directory_files, list_sample_files
from gcm.errors import GcmError
from gcm.inference import batch as prediction_batch


@pytest.fixture(scope="module")
def test_set(mnist):
    return TestSetIndex(mnist)


@pytest.fixture(scope="module")
def sample_files(test_set):
    return list_sample_files(test_set)


def list_verdicts(results):
    return {image.name: (image.prediction.verdict, image.prediction.label, image.group) for image in results.images}


@pytest.mark.parametrize("model_name", ["mnist", "cifar10", "colored_digits"])
def test_triage_agrees_with_predict_and_explain(model_name, request, tmp_path):
    model = request.getfixturevalue(model_name)
    test_set = TestSetIndex(model)
    for index, file in enumerate(list_sample_files(test_set)[:12]):
        (tmp_path / f"{index}.png").write_bytes(file.read_content())
    (tmp_path / "empty.png").touch()
    batch = TriageBatch("", list_directory_files(tmp_path))
    results = batch.compute_results(test_set)

    assert [(file.name, file.error_message) for file in results.unreadable_files] == [
        ("empty.png", "empty.png is empty.")
    ]
    paths = [tmp_path / image.name for image in results.images]
    expected_rows = [row for rows in prediction_batch.predict_files(model, paths) for row in rows]
    assert len(expected_rows) == 12
    for image, expected in zip(results.images, expected_rows, strict=True):
        assert (image.prediction.verdict, image.prediction.label) == (expected["verdict"], expected["label"])
        assert image.prediction.score == pytest.approx(expected["score"], abs=1e-4)
    scores = [image.prediction.score for image in results.images]
    assert scores == sorted(scores, reverse=True)
    assert model.explain(batch.files[results.images[0].index].open()).score == pytest.approx(scores[0], abs=1e-4)


def test_sample_batch_has_one_group_per_unseen_digit(test_set, sample_files):
    results = TriageBatch("", sample_files).compute_results(test_set)
    digits = []
    for number in range(1, 5):
        digit, count = Counter(image.name[0] for image in results.groups[number]).most_common(1)[0]
        assert count >= 0.85 * len(results.groups[number])
        digits.append(digit)
    assert sorted(digits) == sorted(test_set.model.manifest.unseen_classes)


@pytest.mark.parametrize("threshold", [0.5, 0.75])
def test_threshold_change_rescores_only_affected_files(test_set, sample_files, threshold):
    read_names = []

    def track_reads(file):
        return BatchFile(file.name, lambda: read_names.append(file.name) or file.read_content())

    batch = TriageBatch("", [track_reads(file) for file in sample_files[:60]])
    before = batch.compute_results(test_set)
    read_names.clear()
    calibrated = copy.copy(test_set)
    calibrated.model = copy.copy(test_set.model)
    calibrated.model.threshold = threshold
    after = batch.compute_results(calibrated)

    assert list_verdicts(after) == list_verdicts(TriageBatch("", sample_files[:60]).compute_results(calibrated))
    assert {image.prediction.threshold for image in after.images} == {threshold}
    changed_names = {
        old.name
        for old, new in zip(before.images, after.images, strict=True)
        if old.prediction.verdict != new.prediction.verdict
    }
    assert changed_names
    assert set(read_names) == changed_names


def test_interrupted_scoring_resumes_and_models_keep_separate_results(test_set, sample_files, cifar10, monkeypatch):
    monkeypatch.setattr(prediction_batch, "MAX_FILES_PER_BATCH", 1)
    batch = TriageBatch("", sample_files[:3])

    def interrupt_scoring(scored_count):
        if scored_count == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        batch.compute_results(test_set, interrupt_scoring)
    scored_counts = []
    results = batch.compute_results(test_set, scored_counts.append)
    assert scored_counts == [2, 3]
    assert batch.compute_results(TestSetIndex(cifar10)).images[0].nearest_class in cifar10.classes
    assert batch.compute_results(test_set) is results


def test_csv_has_tags_errors_and_escaped_formulas(test_set, sample_files):
    files = [BatchFile("=a.png", sample_files[0].read_content), BatchFile("b.png", lambda: b"text")]
    batch = TriageBatch("", files)
    for tag in (" z ", "@check", "removed"):
        batch.add_tag([0], tag)
    batch.remove_tag([0], "removed")
    for tag in ("", "a;b", "x" * 41, "a\nb"):
        with pytest.raises(GcmError, match="A tag must"):
            batch.add_tag([0], tag)
    results = batch.compute_results(test_set)
    image_row, error_row = csv.DictReader(io.StringIO(results.format_csv(batch.tags)))
    assert (image_row["file"], image_row["tags"], image_row["group"]) == ("'=a.png", "'@check;z", "")
    assert float(image_row["score"]) == results.images[0].prediction.score
    assert (error_row["verdict"], error_row["error"]) == ("", "b.png is not an image in a supported format.")
