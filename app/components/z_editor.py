"""Sliders that move the dimensions of a pixel GCM's z."""

import math

import numpy as np
import streamlit as st

import cache
from components.picker import show_target_picker
from components.text import escape_markdown
from components.thumbnails import show_large_image
from components.vector_edits import read_vector_edits, write_vector_edits
from gcm.analysis.traversal import rank_active_dimensions, render_z
from gcm.plotting.grids import encode_data_uri
from session import SessionContext

MAX_SLIDER_COUNT = 8
MIN_SLIDER_LIMIT = 3  # In standard deviations of the prior.


@st.cache_data(max_entries=8, show_spinner=False)
def list_active_dimensions(model_key: cache.ModelKey) -> list[int]:
    return rank_active_dimensions(cache.load_test_set(model_key).model.networks)


def show_z_editor(session: SessionContext) -> None:
    explanation = session.explanation
    abducted_z = explanation.evidence.z[0].cpu().numpy()
    z_size = len(abducted_z)
    limit = float(max(MIN_SLIDER_LIMIT, math.ceil(np.abs(abducted_z).max())))
    edits = read_vector_edits("z", [-limit] * z_size, [limit] * z_size)
    z = np.array([edits.get(index, value) for index, value in enumerate(abducted_z)])
    dimensions = list_active_dimensions(session.model_key)[:MAX_SLIDER_COUNT]

    show_target_picker("Class y")
    image_column, slider_column = st.columns([1, 3], gap="medium")
    with image_column, st.container(key="edited", gap="xsmall"):
        target = f"**{escape_markdown(session.target)}**"
        caption = (
            f"{target} with an **edited** z. The gate did not measure this image."
            if edits
            else f"The counterfactual for {target}, with the abducted z"
        )
        show_large_image(render_z(explanation, z[None], session.target)[0], caption)
        st.button("Reset z", disabled=not edits, on_click=write_vector_edits, args=("z", {}), icon=":material/undo:")

    # Each slider stands between the images of its two ends.
    end_points = np.tile(z, (len(dimensions), 2, 1))
    end_points[np.arange(len(dimensions)), :, dimensions] = (-limit, limit)
    end_images = render_z(explanation, end_points.reshape(-1, z_size), session.target)
    with slider_column:
        with st.container(key="z_sliders"):
            for index, low_image, high_image in zip(dimensions, end_images[::2], end_images[1::2], strict=True):
                with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
                    _show_end_image(low_image, f"Dimension {index} at {-limit:g}")
                    _show_slider(index, float(z[index]), limit, edits)
                    _show_end_image(high_image, f"Dimension {index} at {limit:g}")
        st.caption(
            f"The style z is {z_size} numbers. These {len(dimensions)} change the pixels most, largest effect first."
        )


def _show_slider(index: int, value: float, limit: float, edits: dict[int, float]) -> None:
    key = f"z-{index}"
    st.session_state[key] = round(value, 1) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    st.slider(
        f"Dimension {index}",
        -limit,
        limit,
        step=0.1,
        format="%.1f",
        key=key,
        on_change=lambda: write_vector_edits("z", edits | {index: round(st.session_state[key], 2)}),
    )


def _show_end_image(image: np.ndarray, description: str) -> None:
    st.html(f'<img class="slider-end" alt="{description}" src="{encode_data_uri(image)}">', width="content")
