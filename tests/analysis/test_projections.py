import shutil

import numpy as np
import pytest

import gcm
from components.point_export import format_projection_csv
from gcm import checkpoint
from gcm.analysis.projections import (
    PROJECTION_KEYS,
    ProjectionCache,
    ProjectionMethod,
    embed_test_set,
    export_projections,
    project_vectors,
)
from gcm.analysis.testset_index import SampleFilter, TestSetIndex
from gcm.evaluation.embeddings import (
    COUNTERFACTUAL_LAYER,
    REAL_SEEN_LAYER,
    EmbeddingSet,
    EmbeddingSpace,
    embed_explanation,
    save_run_embeddings,
)
from gcm.evaluation.scores import Scores


def build_collinear_embeddings(*generated):
    values = np.array([*range(10), *generated], np.float32)[:, None] + 100
    targets = np.array([-1] * 10 + [0] * len(generated))
    return EmbeddingSet(
        np.arange(len(values)),
        np.where(targets < 0, REAL_SEEN_LAYER, COUNTERFACTUAL_LAYER),
        targets,
        {EmbeddingSpace.FEATURES: values},
    )


def test_find_unfaithful_marks_swaps_nearest_to_another_class():
    # The targets are class 0. Class 2 is unknown to the model, and the last source is itself of class 0.
    labels = np.array([0, 0, 0, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 0])
    assert np.flatnonzero(build_collinear_embeddings(-30, 3, 7, 7).find_unfaithful(labels, 2)).tolist() == [12]


@pytest.mark.parametrize("name", ["mnist", "mnist-entangled"])
def test_unfaithful_fraction_agrees_with_the_report(name):
    directory = checkpoint.find_run_directory(name)
    manifest = checkpoint.load_manifest(directory)
    labels = Scores.load(directory).labels
    embedding_set = ProjectionCache.from_run(directory).load_embeddings()
    is_unfaithful = embedding_set.find_unfaithful(labels, len(manifest.classes))[embedding_set.find_swaps(labels)]
    # The swaps of 50 sources have a standard error of at most 0.07.
    assert 1 - is_unfaithful.mean() == pytest.approx(manifest.report["metrics"]["faithful"], abs=0.07)


def test_estimate_coordinates_uses_neighbor_median_for_new_vector():
    coordinates = np.stack([np.arange(10.0) ** 2, np.zeros(10)], 1)
    estimated, is_exact = build_collinear_embeddings().estimate_coordinates(
        np.array([[109], [110]], np.float32), EmbeddingSpace.FEATURES, coordinates
    )
    assert (estimated[:, 0].tolist(), is_exact.tolist()) == ([81, 49], [True, False])


@pytest.mark.parametrize("method", [ProjectionMethod.PCA, ProjectionMethod.TSNE])
def test_project_vectors_is_deterministic(method):
    vectors = np.random.default_rng(0).normal(size=(60, 5))
    assert np.array_equal(project_vectors(vectors, method), project_vectors(vectors, method))


@pytest.mark.parametrize("name", checkpoint.list_bundled_models())
def test_bundled_projections_are_complete_and_match_model(name):
    test_set = TestSetIndex(gcm.load(name, "cpu"))
    projections = ProjectionCache.from_run(test_set.model.directory)
    assert projections.completed_keys == PROJECTION_KEYS
    vectors = embed_explanation(test_set.explain_sample(test_set.find_default_index()), EmbeddingSpace.FEATURES)
    assert (
        projections.load_embeddings()
        .estimate_coordinates(
            vectors,
            EmbeddingSpace.FEATURES,
            projections.load_coordinates(ProjectionMethod.UMAP, EmbeddingSpace.FEATURES),
        )[1]
        .all()
    )


def test_projection_csv_escapes_formulas(photo_run):
    test_set = TestSetIndex(photo_run)
    embedding_set = embed_test_set(test_set)
    coordinates = project_vectors(embedding_set.vectors[EmbeddingSpace.Z], ProjectionMethod.PCA)
    table = format_projection_csv(test_set, embedding_set, coordinates, np.ones(len(coordinates), bool))
    assert ",'=1+1," in table
    assert ",=1+1," not in table


def test_find_indices_matches_confusion_matrix_and_sorts_worst_first(cifar10):
    test_set = TestSetIndex(cifar10)
    counts = test_set.scores.compute_confusion_matrix("counterfactual", cifar10.threshold)
    accepted = test_set.find_indices(SampleFilter.FALSE_ACCEPT)
    assert len(accepted) == counts[-1, :-1].sum()
    assert len(test_set.find_indices(SampleFilter.FALSE_REJECT)) == counts[:-1, -1].sum()
    assert (np.diff(test_set.scores.gate_scores["counterfactual"][accepted]) >= 0).all()
    assert len(test_set.filter_available(test_set.find_indices())) == 20


@pytest.mark.parametrize("stem", ["embeddings", "pca-z"])
@pytest.mark.parametrize("is_in_run", [False, True])
def test_damaged_projection_file_is_rebuilt(mnist, tmp_path, empty_directories, monkeypatch, stem, is_in_run):
    run_directory = shutil.copytree(mnist.directory, tmp_path / "run")
    embedding_set = ProjectionCache.from_run(run_directory).load_embeddings()
    monkeypatch.setattr("gcm.analysis.projections.embed_test_set", lambda _: embedding_set)
    monkeypatch.setattr("gcm.analysis.projections.project_vectors", lambda vectors, _: vectors[:, :2])
    if not is_in_run:
        shutil.rmtree(run_directory / "maps")
        ProjectionCache.from_run(run_directory).compute_missing()
    directory = run_directory / "maps" if is_in_run else ProjectionCache.from_run(run_directory).directory
    path = directory / f"{stem}.safetensors"
    path.write_bytes(path.read_bytes()[:-10])

    projections = ProjectionCache.from_run(run_directory)
    assert (ProjectionMethod.PCA, EmbeddingSpace.Z) not in projections.completed_keys
    projections.compute_missing()
    coordinates = projections.load_coordinates(ProjectionMethod.PCA, EmbeddingSpace.Z)
    assert np.array_equal(coordinates, projections.load_embeddings().vectors[EmbeddingSpace.Z][:, :2])


def test_stored_embeddings_are_projected_without_test_samples(backbone_run, tmp_path, monkeypatch):
    expected = embed_test_set(TestSetIndex(backbone_run))
    run_directory = shutil.copytree(backbone_run.directory, tmp_path / "run", ignore=shutil.ignore_patterns("maps"))
    save_run_embeddings(gcm.load(run_directory, "cpu"), backbone_run.load_dataset().test, Scores.load(run_directory))
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(TestSetIndex, "filter_available", lambda _, indices: indices[:0])

    paths = export_projections(run_directory, tmp_path / "export")
    assert sorted(path.stem for path in paths) == ["embeddings", "pca-features", "pca-y", "pca-z"]
    assert sorted((tmp_path / "export" / "maps").iterdir()) == sorted(paths)
    assert [path.stem for path in (run_directory / "maps").iterdir()] == ["embeddings"]
    actual = ProjectionCache.from_run(run_directory).load_embeddings()
    assert np.array_equal(actual.sample_indices, expected.sample_indices)
    features = expected.vectors[EmbeddingSpace.FEATURES]
    assert actual.vectors[EmbeddingSpace.FEATURES] == pytest.approx(features, abs=np.abs(features).max().item() / 127)


def test_export_projections_needs_embeddings_or_test_samples(mnist, tmp_path, empty_directories, monkeypatch):
    run_directory = shutil.copytree(mnist.directory, tmp_path / "run", ignore=shutil.ignore_patterns("maps"))
    with monkeypatch.context() as patch:
        patch.setattr(TestSetIndex, "filter_available", lambda _, indices: indices[:0])
        assert export_projections(run_directory, tmp_path / "export") == []
    monkeypatch.setattr("gcm.analysis.projections.MAX_REAL_SAMPLES", 5)
    assert len(export_projections(run_directory, tmp_path / "export")) == 4
