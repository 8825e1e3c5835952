"""Rows of thumbnails that show a sample's counterfactuals or prior samples, with their distances."""

from components.thumbnails import Thumbnail, show_thumbnails
from gcm.inference.explanation import Explanation
from view_state import update_view


def show_counterfactual_strip(explanation: Explanation, key: str, target: str) -> None:
    thumbnails = []
    for index, (name, image) in enumerate(explanation.displayed_counterfactuals.items()):
        caption = f"{explanation.format_caption(name)}\n{explanation.distances[name]:.2f}"
        thumbnails.append(Thumbnail(image, caption, index, explanation.border_colors.get(name), name == target))
    show_thumbnails(
        thumbnails,
        key,
        max(len(thumbnails), 6),
        on_select=lambda index: update_view(target=explanation.displayed_classes[index]),
    )


def show_prior_strip(explanation: Explanation, key: str) -> None:
    # The paper's open-set gate measures distances in pixel space, so they are not comparable to the prior distances.
    is_comparable = explanation.networks.config.gate != "paper"
    distances = explanation.prior_distances
    thumbnails = [
        Thumbnail(image, f"random {name}" + (f"\n{distances[name]:.2f}" if is_comparable else ""))
        for name, image in explanation.displayed_prior_samples.items()
    ]
    show_thumbnails(thumbnails, key, max(len(thumbnails), 6))
