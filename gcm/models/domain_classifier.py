"""The domain classifier of Gune et al. (BMVC 2019)."""

import torch
from torch import Tensor, nn

MAX_EPOCHS = 50  # The range of the supplement's figures.
CONFIDENCE_BIN_COUNT = 10


class DomainClassifier(nn.Module):
    """Predicts a seen class, or one extra class that represents all unseen classes.

    The buffers record its training history, which the Gate page plots.
    """

    def __init__(self, feature_size: int, seen_class_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(feature_size, 256),
            nn.ReLU(),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Linear(128, seen_class_count + 1),
        )
        self.wasserstein = nn.Buffer(torch.zeros(MAX_EPOCHS))
        # (epochs, real or pseudo-unseen, confidence bins), the fraction classified correctly
        self.histograms = nn.Buffer(torch.zeros(MAX_EPOCHS, 2, CONFIDENCE_BIN_COUNT))
        self.epoch_count = nn.Buffer(torch.tensor(0))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Returns the logits (batch, seen_class_count + 1) of `embeddings` (batch, feature_size)."""
        return self.layers(embeddings * embeddings.shape[-1] ** 0.5)  # Scales unit norm to unit RMS.


def compute_confidence(logits: Tensor) -> Tensor:
    """Returns the largest probability minus the second largest (samples,), for `logits` (samples, classes)."""
    top_probabilities = logits.float().softmax(1).topk(2).values
    return top_probabilities[:, 0] - top_probabilities[:, 1]


def compute_signed_confidence(logits: Tensor) -> Tensor:
    """Returns `compute_confidence(logits)`, negated unless the extra class has the largest logit."""
    return torch.where(logits.argmax(1) == logits.shape[1] - 1, 1, -1) * compute_confidence(logits)
