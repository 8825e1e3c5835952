"""Looks up a model's test samples, and tracks which are available: the bundled ones, the whole split, or none."""

import copy
from collections import defaultdict
from dataclasses import replace
from enum import StrEnum, auto

import numpy as np

from gcm.checkpoint.data_location import find_missing_data
from gcm.checkpoint.stored_samples import load_test_samples
from gcm.data.dataset import Dataset, Samples, format_sample_id
from gcm.data.loading import load_bundled_inputs, load_dataset, load_test_split
from gcm.errors import GcmError
from gcm.evaluation.borderline import compute_borderline_margin, compute_margins
from gcm.evaluation.changed_data import has_test_data_changed, list_class_names
from gcm.evaluation.report import evaluate_model
from gcm.evaluation.schema import get_stored_report
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.gates import list_applicable_gates
from gcm.inference.explanation import Explanation
from gcm.inference.recognizer import Recognizer
from gcm.utils.lazy import locked_cached_property

SampleLocation = tuple[Samples, int]  # A set of samples, and a position in it.


class SampleFilter(StrEnum):
    ALL = auto()
    SEEN = auto()
    UNSEEN = auto()
    FALSE_ACCEPT = auto()
    FALSE_REJECT = auto()
    MISCLASSIFIED = auto()
    BORDERLINE = auto()


ERROR_FILTERS = (SampleFilter.FALSE_ACCEPT, SampleFilter.FALSE_REJECT, SampleFilter.MISCLASSIFIED)


class TestSetIndex:
    """Identifies each test sample by its index in the model's stored test scores."""

    def __init__(self, model: Recognizer) -> None:
        self.model = model
        self.scores = Scores.load(model.directory)
        self.report = get_stored_report(model.manifest)
        self.thresholds = {gate: model.manifest.thresholds[gate] for gate in self.scores.gate_scores}
        self.class_names = list_class_names(model.manifest)
        self.sample_ids = [format_sample_id(content_hash) for content_hash in self.scores.content_hashes.tolist()]
        self.indices_by_id = {sample_id: index for index, sample_id in enumerate(self.sample_ids)}
        bundled_inputs = load_bundled_inputs(model.config.data_spec)
        # The samples that need no data set: those in `assets/`, and those that an exported run stores.
        self.asset_samples = self._locate_samples(Samples(bundled_inputs, np.zeros(len(bundled_inputs), np.int64)))
        stored_samples = load_test_samples(model.directory)
        self.bundled_samples = self.asset_samples | (self._locate_samples(stored_samples) if stored_samples else {})

    @property
    def is_complete(self) -> bool:
        """Whether the test split is on disk, or the run stores all of it."""
        return len(self.bundled_samples) == len(self.sample_ids) or self._is_test_split_on_disk

    @property
    def has_training_data(self) -> bool:
        """Whether the whole data set is on disk, with its attributes table."""
        config = self.model.config
        if find_missing_data(config):
            return False
        return config.benchmark.is_downloaded() if config.benchmark else self._user_dataset is not None

    @property
    def has_changed(self) -> bool:
        """Whether the user's test data on disk differs from that of the stored scores."""
        return not self.model.config.benchmark and self._is_test_split_on_disk and self._has_user_test_data_changed

    @property
    def unevaluated_gates(self) -> list[str]:
        """The applicable gates that were added to the code after this run was trained."""
        return [gate for gate in list_applicable_gates(self.model.networks) if gate not in self.thresholds]

    def evaluate_new_gates(self) -> "TestSetIndex":
        """Returns a copy that includes `unevaluated_gates`, or `self` if the test samples have changed."""
        updated = copy.copy(self)
        report, updated.scores = evaluate_model(self.model)
        if not np.array_equal(updated.scores.content_hashes, self.scores.content_hashes):
            return self
        updated.report, updated.thresholds = self.report | report, report["thresholds"]
        return updated

    def is_available(self, index: int) -> bool:
        return len(self.filter_available(np.array([index]))) > 0

    def filter_available(self, indices: np.ndarray) -> np.ndarray:
        """Returns those of `indices` whose samples can be loaded."""
        if not self._is_test_split_on_disk:
            return indices[np.isin(indices, list(self.bundled_samples))]
        if self.model.config.benchmark:
            return indices
        # Images may have been deleted from a user's directory since training.
        return indices[np.isin(indices, [*self.bundled_samples, *self._samples_on_disk])]

    def get_sample(self, index: int) -> Samples:
        """Returns the sample at `index`. The test split is decoded only if the sample is not bundled."""
        if index not in self.bundled_samples and index not in self._samples_on_disk:
            raise GcmError(f"The test samples of {self.model.config.dataset_name} on disk are not this model's.")
        samples, position = self.bundled_samples.get(index) or self._samples_on_disk[index]
        return samples[position : position + 1]

    def get_samples(self, indices: np.ndarray) -> Samples:
        """Returns the samples at `indices`, which must not be empty, with the labels of the stored scores."""
        samples = [self.get_sample(index) for index in indices]
        has_thumbnails = samples[0].thumbnails is not None
        return Samples(
            np.concatenate([sample.inputs for sample in samples]),
            self.scores.labels[indices],
            np.concatenate([sample.display_images for sample in samples]) if has_thumbnails else None,
        )

    def get_image(self, index: int) -> np.ndarray:
        """Returns the uint8 display image (height, width, channels) of the sample at `index`."""
        return self.get_sample(index).display_images[0]

    def compute_outputs(self, indices: np.ndarray) -> Evidence:
        return Evidence.from_dataset(self.model.networks, self.get_samples(indices).inputs)

    def explain_sample(self, index: int) -> Explanation:
        return self.model.explain_preprocessed(self.get_sample(index).inputs[0], self.get_image(index))

    def get_true_class(self, index: int) -> str:
        """Returns the present class name of the sample at `index`, or the stored one if it is no longer on disk."""
        if self.has_changed and self._user_dataset and index in self._samples_on_disk:
            samples, position = self._samples_on_disk[index]
            return list_class_names(self._user_dataset)[samples.labels[position]]
        return self.class_names[self.scores.labels[index]]

    def find_indices(
        self, sample_filter: SampleFilter = SampleFilter.ALL, gate: str | None = None, threshold: float | None = None
    ) -> np.ndarray:
        """Returns the indices that pass `sample_filter`. Errors are sorted worst first, and others bundled first."""
        scores = self.scores
        gate = gate or self.model.config.gate
        threshold = self.thresholds[gate] if threshold is None else threshold
        margins = compute_margins(scores, gate, threshold)
        is_borderline = (np.abs(margins) <= compute_borderline_margin(scores, gate, threshold)) & ~scores.outlier_mask
        is_seen = scores.is_seen
        is_rejected = scores.compute_rejections(gate, threshold)
        is_wrong = scores.predict_labels(gate, threshold) != scores.task_labels
        bundled_ranks = np.full(len(is_seen), len(is_seen))
        bundled_ranks[list(self.bundled_samples)] = np.arange(len(self.bundled_samples))
        is_selected, sort_keys = {
            SampleFilter.ALL: (np.ones_like(is_seen), bundled_ranks),
            SampleFilter.SEEN: (is_seen, bundled_ranks),
            SampleFilter.UNSEEN: (~is_seen, bundled_ranks),
            SampleFilter.FALSE_ACCEPT: (~is_seen & ~is_rejected, margins),
            SampleFilter.FALSE_REJECT: (is_seen & is_rejected, -margins),
            SampleFilter.MISCLASSIFIED: ((is_seen != is_rejected) & is_wrong, -np.abs(margins)),
            SampleFilter.BORDERLINE: (is_borderline, np.abs(margins)),
        }[sample_filter]
        indices = np.argsort(sort_keys, kind="stable")
        return indices[is_selected[indices]]

    def find_error_target(self, index: int, gate: str | None = None, threshold: float | None = None) -> str:
        """Returns the class whose counterfactual explains the error at `index`: the class it was mistaken for.

        An open-set model predicts no class for a wrongly rejected sample, so that sample's true class is returned.
        """
        gate = gate or self.model.config.gate
        label = self.scores.predict_labels(gate, self.thresholds[gate] if threshold is None else threshold)[index]
        return self.model.classes[label] if label < len(self.model.classes) else self.get_true_class(index)

    def find_default_index(self) -> int | None:
        """Returns the index of the first available seen sample that the model classifies correctly."""
        indices = self.filter_available(self.find_indices(SampleFilter.SEEN))
        is_correct = (
            self.scores.predict_labels(self.model.config.gate, self.model.threshold)[indices]
            == self.scores.labels[indices]
        )
        return int(indices[is_correct.argmax()]) if len(indices) else None

    @property
    def _is_test_split_on_disk(self) -> bool:
        config = self.model.config
        return config.benchmark.is_downloaded(("test",)) if config.benchmark else self.has_training_data

    @locked_cached_property
    def _has_user_test_data_changed(self) -> bool:
        assert self._user_dataset is not None
        return has_test_data_changed(self._user_dataset, self.model.manifest, Scores.load(self.model.directory))

    @locked_cached_property
    def _samples_on_disk(self) -> dict[int, SampleLocation]:
        config = self.model.config
        if config.benchmark:
            return self._locate_samples(load_test_split(config.data_spec))
        return self._locate_samples(self._user_dataset.test) if self._user_dataset else {}

    @locked_cached_property
    def _user_dataset(self) -> Dataset | None:
        """The user's data set with only its test split, or None if it cannot be read."""
        try:
            dataset = load_dataset(self.model.config.data_spec)
        except (GcmError, OSError):
            return None
        return replace(dataset, train=dataset.test[:0], validation=dataset.test[:0])  # Releases their memory.

    def _locate_samples(self, samples: Samples) -> dict[int, SampleLocation]:
        """Maps test indices to locations in `samples`, in their order. A duplicated image has several indices."""
        indices_by_hash = defaultdict(list)
        for test_index, content_hash in enumerate(self.scores.content_hashes.tolist()):
            indices_by_hash[content_hash].append(test_index)
        return {
            test_index: (samples, position)
            for position, content_hash in enumerate(samples.content_hashes.tolist())
            for test_index in indices_by_hash[content_hash]
        }
