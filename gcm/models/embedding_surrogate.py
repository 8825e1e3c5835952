"""A network distilled from the pixel GCM and the classifier."""

from torch import Tensor, nn

from gcm.models.attributes import AttributeScaler

HIDDEN_SIZE = 192


class EmbeddingSurrogate(nn.Module):
    """Predicts the embedding of a counterfactual image, so that a verdict need not generate an image per class."""

    def __init__(self, z_size: int, seen_attributes: Tensor, feature_size: int) -> None:
        super().__init__()
        self.from_z = nn.Linear(z_size, HIDDEN_SIZE)
        self.from_class = nn.Sequential(
            AttributeScaler(seen_attributes),
            nn.Linear(seen_attributes.shape[1], HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
        )
        self.body = nn.Sequential(
            nn.SiLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.SiLU()
        )
        self.to_embedding = nn.Linear(HIDDEN_SIZE, feature_size)

    def forward(self, z: Tensor, attributes: Tensor) -> Tensor:
        """Returns (..., feature_size) for `z` (..., z_size) and `attributes` (..., attribute_size), which broadcast."""
        output = self.to_embedding(self.body(self.from_z(z) + self.from_class(attributes)))
        return output / output.shape[-1] ** 0.5  # Scales unit RMS to unit norm, the scale of an embedding.
