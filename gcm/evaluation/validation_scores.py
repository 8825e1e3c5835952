"""Every gate's scores of the validation samples, and the thresholds that accept a given rate of such samples.

If a new seen sample is exchangeable with the n validation samples, its score is at most their k-th smallest with
probability at least k / (n + 1). So k = ceil((n + 1) * accept_rate) gives the split conformal threshold.
"""

import math
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import torch

from gcm import checkpoint
from gcm.errors import GcmError
from gcm.evaluation.scoring import map_chunks, score_gates
from gcm.evidence import Evidence
from gcm.gates import State, find_gate, list_gate_names
from gcm.inference.outliers import find_outliers
from gcm.utils.tensors import add_prefix, save_tensors, strip_prefix

VALIDATION_SCORES_FILE_STEM = "validation_scores"


def compute_conformal_rank(sample_count: int, accept_rate: float) -> int:
    """Returns the one-based rank k of the threshold among `sample_count` ascending scores."""
    return math.ceil(round((sample_count + 1) * accept_rate, 9))  # Without rounding, 100 * 0.07 would give 8.


def compute_accept_rate_interval(sample_count: int, accept_rate: float) -> tuple[float, float]:
    """Returns the central 95% interval of the rate that the threshold really accepts, which is Beta(k, n + 1 - k)."""
    from scipy.special import betaincinv

    rank = compute_conformal_rank(sample_count, accept_rate)
    lower, upper = betaincinv(rank, sample_count + 1 - rank, [0.025, 0.975])
    return float(lower), float(upper)


@dataclass(frozen=True)
class ValidationScores:
    """Parallel arrays of shape (samples,)."""

    gate_scores: dict[str, np.ndarray]
    is_outlier: np.ndarray  # A zero-shot model rejects these samples at any threshold.

    def __len__(self) -> int:
        return len(self.is_outlier)

    def __getitem__(self, indices: slice) -> "ValidationScores":
        return ValidationScores(
            {gate: scores[indices] for gate, scores in self.gate_scores.items()}, self.is_outlier[indices]
        )

    @classmethod
    def from_evidence(
        cls, validation: Evidence, states: dict[str, State], outlier_threshold: float | None
    ) -> "ValidationScores":
        outputs = map_chunks(
            validation,
            lambda chunk: score_gates(chunk, states) | {"mask.outlier": find_outliers(chunk, outlier_threshold)},
        )
        return cls({gate: outputs[gate] for gate in states}, outputs["mask.outlier"].astype(bool))

    @property
    def supported_range(self) -> tuple[float, float]:
        """The lowest and the highest accept rate whose threshold is the score of a sample that is not an outlier."""
        return 1 / (len(self) + 1), int((~self.is_outlier).sum()) / (len(self) + 1)

    def validate_accept_rate(self, accept_rate: float) -> None:
        """Raises `GcmError`, naming the sample count and `supported_range`, if `accept_rate` is outside that range."""
        if not isinstance(accept_rate, Real):
            raise GcmError(f"The accept rate must be a number, such as 0.95, not {accept_rate!r:.80}.")
        if not 0 < accept_rate < 1:
            raise GcmError(f"The accept rate must be above 0 and below 1, such as 0.95, not {accept_rate:g}.")
        lowest, highest = self.supported_range
        if lowest <= accept_rate <= highest:
            return
        scale = 10 ** (len(str(len(self))) + 1)  # The bounds are rounded inward, so that both are supported.
        message = (
            f"The model's {len(self):,} validation samples support accept rates from "
            f"{math.ceil(lowest * scale) / scale:g} to {math.floor(highest * scale) / scale:g}, not {accept_rate}."
        )
        if accept_rate > highest and self.is_outlier.any():
            message += f" The outlier test rejects {self.is_outlier.sum():,} of them at any threshold."
        elif accept_rate > highest:
            required_count = math.ceil(round(accept_rate / (1 - accept_rate), 6))
            message += f" That rate needs at least {required_count:,} validation samples."
        raise GcmError(message)

    def compute_thresholds(self, accept_rate: float) -> dict[str, float]:
        """Returns the conformal threshold of each gate. Outliers count as rejected samples with an infinite score.

        A signed-confidence gate is omitted: raising its gamma can accept one sample and reject another, so no order
        statistic controls its accepted rate.
        """
        self.validate_accept_rate(accept_rate)
        rank = compute_conformal_rank(len(self), accept_rate)
        return {
            gate: float(np.sort(scores[~self.is_outlier])[rank - 1])
            for gate, scores in self.gate_scores.items()
            if not find_gate(gate).is_signed_confidence
        }

    def save(self, directory: Path) -> None:
        tensors = add_prefix("gate", {gate: torch.from_numpy(scores) for gate, scores in self.gate_scores.items()})
        if self.is_outlier.any():
            tensors["is_outlier"] = torch.from_numpy(self.is_outlier)
        save_tensors(checkpoint.get_tensor_path(directory, VALIDATION_SCORES_FILE_STEM), tensors)

    @staticmethod
    def is_stored(directory: Path) -> bool:
        return checkpoint.get_tensor_path(directory, VALIDATION_SCORES_FILE_STEM).exists()

    @classmethod
    def load(cls, directory: Path) -> "ValidationScores":
        gates = [gate for gate in checkpoint.load_manifest(directory).thresholds if gate in list_gate_names()]
        with checkpoint.open_tensors(directory, VALIDATION_SCORES_FILE_STEM) as tensors:
            stored_scores = strip_prefix("gate", tensors)
            scores = torch.stack([stored_scores[gate] for gate in gates])
            is_outlier = tensors.get("is_outlier", torch.zeros(scores.shape[1])).bool()
            if scores.isnan().any() or is_outlier.shape != scores.shape[1:]:
                raise ValueError("a score is NaN, or the arrays differ in length")
            return cls(dict(zip(gates, scores.numpy(), strict=True)), is_outlier.numpy())
