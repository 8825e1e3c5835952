"""Predicts the files of a batch in resumable steps, with the same reader and predictor as `gcm predict`."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

import numpy as np

from gcm import checkpoint
from gcm.analysis.triage.files import BatchFile
from gcm.data.preprocessing import create_thumbnails
from gcm.inference.batch import preprocess_next_batch
from gcm.inference.prediction import Prediction
from gcm.inference.recognizer import Recognizer
from gcm.utils.devices import translate_oom_errors

MAX_THUMBNAIL_SIZE = 96
MAX_BACKBONE_BATCH_SIZE = 16  # A backbone is slow, and progress is reported between batches.
OBJECT_BYTES_PER_FILE = 1000  # An upper estimate for the Python objects of one result.


def get_weights_key(model: Recognizer) -> Hashable:
    """Returns a value that changes with anything that affects a prediction, except the gate's threshold."""
    gates_time = checkpoint.locate_file(model.directory, "gates.safetensors").stat().st_mtime_ns
    return model.directory, gates_time, model.config.gate, model.preprocessor, model.manifest.outlier_threshold


def estimate_bytes_per_file(model: Recognizer) -> int:
    """Returns an upper estimate of the memory that a `BatchScorer` of `model` keeps for each file."""
    thumbnail_bytes = min(model.preprocessor.size, MAX_THUMBNAIL_SIZE) ** 2 * model.preprocessor.channels
    return thumbnail_bytes + 2 * model.networks.feature_size + OBJECT_BYTES_PER_FILE


class BatchScorer:
    """Holds the results of one set of weights by file index. A scored file has a prediction or an error message.

    It keeps no reference to the model, so that a stored batch does not keep the networks in memory.
    """

    def __init__(self, files: list[BatchFile], threshold: float) -> None:
        self.files = files
        self.threshold = threshold
        self.pending_indices = list(range(len(files)))
        self.predictions: dict[int, Prediction] = {}  # Their distances are omitted.
        self.nearest_classes: dict[int, str] = {}  # The seen class with the nearest counterfactual.
        self.thumbnails: dict[int, np.ndarray] = {}
        self.embeddings: dict[int, np.ndarray] = {}  # float16
        self.error_messages: dict[int, str] = {}

    @property
    def scored_count(self) -> int:
        return len(self.files) - len(self.pending_indices)

    def set_threshold(self, threshold: float) -> None:
        """Queues the files whose score lies between the two thresholds. No other verdict can change."""
        if threshold == self.threshold:
            return
        # The gate compares in float32.
        lowest, highest = sorted(np.array([self.threshold, threshold], np.float32).tolist())
        self.threshold = threshold
        for index, prediction in list(self.predictions.items()):
            if lowest <= prediction.score <= highest:
                del self.predictions[index]
                self.pending_indices.append(index)
            else:
                self.predictions[index] = replace(prediction, threshold=threshold)

    @translate_oom_errors()
    def score_next_files(self, model: Recognizer) -> None:
        """Scores the next pending files with `model`, whose threshold must be `threshold`."""
        next_indices = islice(self.pending_indices, MAX_BACKBONE_BATCH_SIZE if model.networks.backbone else None)
        batch = preprocess_next_batch(next_indices, lambda index: model.preprocessor(self.files[index].open()))
        self.error_messages |= {index: value for index, value in batch if isinstance(value, str)}
        inputs = {index: value for index, value in batch if not isinstance(value, str)}
        indices = iter(inputs)
        for evidence in model.compute_outputs(np.array(list(inputs.values()))).iter_chunks():
            predictions = model.predict_from_outputs(evidence)
            for prediction, embedding in zip(predictions, evidence.embeddings.cpu().numpy(), strict=True):
                index = next(indices)
                self.predictions[index] = replace(prediction, distances={})
                self.nearest_classes[index] = min(model.seen_classes, key=prediction.distances.__getitem__)
                self.thumbnails[index] = create_thumbnails(inputs[index][None], MAX_THUMBNAIL_SIZE)[0]
                self.embeddings[index] = embedding.astype(np.float16)
        del self.pending_indices[: len(batch)]
