"""Runs the gates and the experts over labeled samples."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from torch import Tensor
from tqdm import tqdm

from gcm.data.dataset import Samples
from gcm.evaluation.scores import Scores
from gcm.evidence import Evidence
from gcm.gates import State, find_gate
from gcm.inference.experts import UNSEEN_EXPERT_TITLES, Experts
from gcm.inference.outliers import find_outliers
from gcm.utils.tensors import add_prefix
from gcm.utils.torch_state import full_precision


def score_gates(evidence: Evidence, states: dict[str, State]) -> dict[str, Tensor]:
    """Returns the scores (samples,) of each gate in `states`."""
    return {gate: find_gate(gate).score(evidence, state) for gate, state in states.items()}


@full_precision()
def map_chunks(evidence: Evidence, compute: Callable[[Evidence], dict[str, Tensor]]) -> dict[str, np.ndarray]:
    """Applies `compute` to each chunk of `evidence`, and concatenates its outputs into float32 arrays (samples,).

    The outputs are collected in lists, because small tensors that outlive the large ones fragment gigabytes of heap.
    """
    columns: dict[str, list[float]] = defaultdict(list)
    with tqdm(total=len(evidence), desc="scoring", unit="sample", leave=False, delay=1, mininterval=1) as progress_bar:
        for chunk in evidence.iter_chunks():
            for name, values in compute(chunk).items():
                columns[name] += values.tolist()
            progress_bar.update(len(chunk))
    return {name: np.array(values, np.float32) for name, values in columns.items()}


def score_samples(
    evidence: Evidence,
    samples: Samples,
    states: dict[str, State],
    experts: Experts,
    outlier_threshold: float | None = None,
) -> Scores:
    """Returns every gate's scores and every expert's predictions. `evidence` must be that of `samples`."""

    def score_chunk(chunk: Evidence) -> dict[str, Tensor]:
        outputs = add_prefix("expert", experts.predict_labels(chunk, states)) | score_gates(chunk, states)
        return outputs | {"mask.outlier": find_outliers(chunk, outlier_threshold)}

    outputs = map_chunks(evidence, score_chunk)
    scores = {gate: outputs.pop(gate) for gate in states}
    is_outlier = outputs.pop("mask.outlier").astype(bool)
    predictions = {name.removeprefix("expert."): labels.astype(np.int64) for name, labels in outputs.items()}
    for name in predictions.keys() & UNSEEN_EXPERT_TITLES.keys():
        predictions[name][is_outlier] = len(evidence.networks.attributes)
    return Scores(
        evidence.networks.seen_class_count, samples.content_hashes, samples.labels, predictions, scores, is_outlier
    )
