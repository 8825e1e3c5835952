"""Widgets that select the sample (a test image, an upload or a drawing) and the target class."""

import base64
import io
from pathlib import Path
from typing import BinaryIO

import streamlit as st

from components.custom_component import register_component
from components.download import show_download_prompt
from components.text import escape_markdown, show_error
from components.thumbnails import build_sample_thumbnails, select_page, show_border_legend, show_thumbnails
from gcm.analysis.testset_index import ERROR_FILTERS, SampleFilter
from session import NO_IMAGE_MESSAGE, UserImage, clear_user_image, get_session, select_sample, select_user_image
from view_state import bind_choice, update_view

PAGE_SIZE = 20
ANY_CLASS_OPTION = "Any"
LONG_CLASS_NAME_LENGTH = 10  # A name of this length needs a wider thumbnail.
# The labels are also the values of the URL parameter `show`.
FILTER_LABELS = {
    SampleFilter.ALL: "All",
    SampleFilter.SEEN: "Seen",
    SampleFilter.UNSEEN: "Unseen",
    SampleFilter.FALSE_ACCEPT: "Wrongly accepted",
    SampleFilter.FALSE_REJECT: "Wrongly rejected",
    SampleFilter.MISCLASSIFIED: "Wrongly named",
    SampleFilter.BORDERLINE: "Borderline",
}

_drawing_pad = register_component(
    Path(__file__).with_name("pad.js"),
    '<canvas width="280" height="280" aria-label="Drawing pad"></canvas><button>Clear</button>',
)


def show_sample_picker() -> None:
    """Shows the test images, the drawing pad and the file uploader, as tabs."""
    input_kind = get_session().model.config.kind
    if input_kind == "features":
        _show_test_image_picker()
        return
    draw_label = ":primary[:material/draw: **Draw a digit**]" if input_kind == "digits" else "Draw"
    sources_by_label = {"Test images": "test", draw_label: "draw", "Upload": "upload"}
    default_label = "Test images" if _has_test_images() else "Upload"
    test_tab, draw_tab, upload_tab = st.tabs(
        list(sources_by_label), **bind_choice("source", sources_by_label, default_label)
    )
    with upload_tab:
        st.file_uploader(
            "Upload an image of a single object",
            key="upload",
            on_change=lambda: _select_image_file("upload", st.session_state.upload),
        )
        st.caption(
            "PNG, JPEG, WebP, HEIC and other common formats are supported. The image is not saved or shown to anyone "
            "else."
        )
    with draw_tab:
        _drawing_pad(key="pad", on_drawn_change=_select_drawing, on_cleared_change=lambda: clear_user_image("pad"))
        st.caption("Draw in the box. Each stroke updates the result.")
    with test_tab:
        _show_test_image_picker()


def show_compact_picker() -> None:
    """Shows the sample picker in a popover."""
    with st.popover("Change the image", icon=":material/image:"), st.container(width=380):
        show_sample_picker()
        show_border_legend()
        show_download_prompt(get_session().test_set)


def show_missing_image_notice() -> None:
    """Shows why there is no result, in its place. Call it if the session has no image."""
    if "user_image" in st.session_state and (error_message := st.session_state.user_image.error_message):
        show_error(error_message)
    st.info(NO_IMAGE_MESSAGE, icon=":material/image:")


def show_target_picker(label: str) -> None:
    """Shows a button for each displayed class, and a search box if the model has more classes than those."""
    session = get_session()
    displayed_classes = session.explanation.displayed_classes
    unseen_classes = set(session.explanation.ranked_seen_and_unseen[1])
    st.session_state.target_class = session.target if session.target in displayed_classes else None
    with st.container(key="target_picker", horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(label, width="content")
        st.segmented_control(
            label,
            displayed_classes,
            key="target_class",
            format_func=escape_markdown,
            required=True,
            wrap=True,
            label_visibility="collapsed",
            on_change=lambda: update_view(target=st.session_state.target_class),
        )
        if len(displayed_classes) < len(session.model.classes):
            st.session_state.any_class = None if session.target in displayed_classes else session.target
            st.selectbox(
                "Search all classes",
                session.model.classes,
                index=None,
                key="any_class",
                placeholder=f"All {len(session.model.classes):,} classes",
                format_func=lambda name: f"{name} (unseen)" if name in unseen_classes else name,
                label_visibility="collapsed",
                width=150,
                on_change=lambda: update_view(target=st.session_state.any_class),
            )


def _has_test_images() -> bool:
    test_set = get_session().test_set
    return bool(test_set.bundled_samples) or test_set.is_complete


def _show_test_image_picker() -> None:
    if not _has_test_images():
        st.caption("None of this run's test images is available.")
        return
    session = get_session()
    test_set = session.test_set
    class_names = [ANY_CLASS_OPTION, *test_set.class_names]
    filter_binding = bind_choice("show", FILTER_LABELS, SampleFilter.ALL)
    class_binding = bind_choice("class", class_names, ANY_CLASS_OPTION, "only_class")
    filter_column, class_column = st.columns([3, 2], gap="xsmall", wrap=False)
    sample_filter = filter_column.selectbox(
        "Show",
        FILTER_LABELS,
        format_func=lambda option: "All images" if option == SampleFilter.ALL else FILTER_LABELS[option],
        label_visibility="collapsed",
        **filter_binding,
    )
    class_name = class_column.selectbox(
        "Class",
        class_names,
        format_func=lambda name: "Any class" if name == ANY_CLASS_OPTION else name,
        label_visibility="collapsed",
        **class_binding,
    )
    sample_indices = test_set.find_indices(sample_filter)
    if class_name != ANY_CLASS_OPTION:
        sample_indices = sample_indices[
            test_set.scores.labels[sample_indices] == test_set.class_names.index(class_name)
        ]
    sample_indices = test_set.filter_available(sample_indices)

    def select_test_image(sample_index: int) -> None:
        sample_id = test_set.sample_ids[sample_index]
        if sample_filter in ERROR_FILTERS:
            update_view(sample=sample_id, target=test_set.find_error_target(sample_index))
        else:
            select_sample(sample_id)

    grid_container = st.container()
    page_indices = sample_indices[select_page("page", len(sample_indices), PAGE_SIZE)]
    with grid_container:
        if len(page_indices):
            thumbnails = build_sample_thumbnails(test_set, page_indices, session.sample_index)
            has_long_name = max(map(len, test_set.class_names)) >= LONG_CLASS_NAME_LENGTH
            show_thumbnails(thumbnails, "picker", min_width=74 if has_long_name else 63, on_select=select_test_image)
        else:
            st.info("No available image matches these filters.")


def _select_drawing() -> None:
    if encoded_png := st.session_state.pad.drawn:
        _select_image_file("pad", io.BytesIO(base64.b64decode(encoded_png)))


def _select_image_file(source: str, file: BinaryIO | None) -> None:
    if file is None:
        clear_user_image(source)
    else:
        select_user_image(UserImage(source, file))
