"""An equation beside its value for the selected image."""

from collections.abc import Callable

import streamlit as st

from components.thumbnails import Thumbnail, show_thumbnails
from gcm.inference.explanation import Explanation


def show_equation(title: str, formula: str, description: str, show_example: Callable[[], None] | None) -> None:
    """Shows an equation. `show_example` fills a column on its right, and is None if no image is selected."""
    with st.container(border=True):
        columns = st.columns([3, 2] if show_example else 1, gap="medium", vertical_alignment="center")
        columns[0].markdown(f"**{title}**")
        columns[0].latex(formula)
        columns[0].markdown(description)
        if show_example:
            with columns[1]:
                show_example()


def show_image_pair(explanation: Explanation, target: str, captions: tuple[str, str], key: str) -> None:
    """Shows the sample beside its counterfactual for class `target`."""
    show_thumbnails(
        [Thumbnail(explanation.image, captions[0]), Thumbnail(explanation.render_counterfactual(target), captions[1])],
        key,
        3,
    )
