"""The results of the Triage page: a summary, the groups, a filtered grid of all images, and the unreadable files."""

from collections.abc import Callable
from html import escape

import streamlit as st

from components.outliers import is_outlier
from components.segments import select_segment
from components.text import escape_markdown, format_count
from components.thumbnails import Thumbnail, select_page, show_thumbnails
from components.triage_actions import (
    clear_selection,
    open_image_in_explore,
    show_class_addition,
    show_tag_controls,
)
from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.grouping import MIN_GROUP_SIZE, UNGROUPED
from gcm.analysis.triage.results import ScoredImage, TriageResults, find_most_common_nearest_class
from gcm.inference.recognizer import Recognizer
from gcm.plotting.style import get_verdict_color
from triage_store import StoredBatch
from view_state import bind_choice, update_view

PAGE_SIZE = 60
GROUPS_PER_PAGE = 8
THUMBNAILS_PER_GROUP = 12
THUMBNAIL_WIDTH = 92
ANY_OPTION = ""  # No class, group or tag has an empty name.
VERDICT_LABELS = {"unseen": "Unseen", "seen": "Seen", "borderline": "Borderline", "outlier": "Outlier"}
UNGROUPED_OPTION = "none"


def show_summary(results: TriageResults, model: Recognizer) -> None:
    rejected_count = results.rejected_count
    headline = f"{rejected_count:,} of {format_count(len(results.images), 'image')} rejected as unseen"
    if results.group_count:
        headline += f", in {format_count(results.group_count, 'group')}"
    details = f"A score above {results.threshold:.3f} is unseen. "
    if outlier_count := sum(is_outlier(image.prediction, model) for image in results.images):
        details += f"The outlier test rejects {outlier_count:,}. "
    borderline_count = sum(image.is_borderline for image in results.images)
    details += f"Borderline: {borderline_count:,}. Unreadable: {len(results.unreadable_files):,}."
    color = get_verdict_color("unseen" if rejected_count else "seen")
    st.html(
        f'<div class="triage-summary" style="border-color: {color}; background: {color}1c">'
        f"<b>{headline if results.images else 'No file could be scored'}</b> {details}</div>"
    )


def show_results(entry: StoredBatch, results: TriageResults, test_set: TestSetIndex) -> None:
    titles = {"groups": "Groups", "images": "Images", "errors": f"Unreadable ({len(results.unreadable_files):,})"}
    default = "groups" if results.group_count else "images" if results.images else "errors"
    toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with toolbar:
        binding = bind_choice("results", list(titles), default)
        section = select_segment("Results", titles, binding, label_visibility="collapsed")
        images = _show_filters(entry, results, test_set.model) if section == "images" else []
        st.space("stretch")
        st.download_button(
            "CSV",
            lambda: results.format_csv(entry.batch.tags),
            "triage.csv",
            "text/csv",
            on_click="ignore",
            icon=":material/download:",
            help="Every file's name, verdict, score, group and tags.",
        )
    with st.container(key=f"triage_{section}", gap="xsmall"):
        if section == "groups":
            _show_groups(entry, results, test_set.model)
        elif section == "images":
            _show_images(entry, images, results, test_set)
        else:
            _show_unreadable_files(results)


def _get_group_option(number: int) -> str:
    return UNGROUPED_OPTION if number == UNGROUPED else str(number)


def _format_group(number: int) -> str:
    return "In no group" if number == UNGROUPED else f"Group {number}"


def _get_badge(image: ScoredImage, model: Recognizer) -> str:
    """Returns the key of `VERDICT_LABELS` that qualifies the verdict of `image`, or an empty string."""
    if is_outlier(image.prediction, model):
        return "outlier"
    return "borderline" if image.is_borderline else ""


def _show_filters(entry: StoredBatch, results: TriageResults, model: Recognizer) -> list[ScoredImage]:
    """Returns the images that pass the filters, by descending score."""

    def select_option(parameter: str, noun: str, labels: dict[str, str]) -> str:
        labels = {ANY_OPTION: f"Any {noun}"} | labels
        return st.selectbox(
            noun.capitalize(),
            labels,
            format_func=labels.__getitem__,
            label_visibility="collapsed",
            width=150,
            **bind_choice(parameter, list(labels), ANY_OPTION),
        )

    tags = entry.batch.tags
    verdict = select_option("verdict", "verdict", VERDICT_LABELS)
    class_name = select_option("label", "class", {name: name for name in model.classes})
    group = select_option(
        "group", "group", {_get_group_option(number): _format_group(number) for number in results.groups}
    )
    tag = select_option("tag", "tag", {tag: tag for tag in entry.batch.list_tags()})
    return [
        image
        for image in results.images
        if verdict in (ANY_OPTION, image.prediction.verdict, _get_badge(image, model))
        and class_name in (ANY_OPTION, image.prediction.label or image.nearest_class)
        and (group == ANY_OPTION or (image.group is not None and group == _get_group_option(image.group)))
        and (tag == ANY_OPTION or tag in tags.get(image.index, ()))
    ]


def _show_groups(entry: StoredBatch, results: TriageResults, model: Recognizer) -> None:
    if not results.group_count:
        st.info(f"There is no group, which takes at least {MIN_GROUP_SIZE} similar rejected images.")
    groups_container = st.container(gap="small")
    for number in list(results.groups)[select_page("results_page", len(results.groups), GROUPS_PER_PAGE)]:
        images = results.groups[number]
        with groups_container, st.container(key=f"triage_group_{number}", gap="xxsmall"):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                st.markdown(_describe_group(number, images), width="stretch")
                show_tag_controls(entry, images, f"Tag these {format_count(len(images), 'image')}", f"group_{number}")
                st.button(
                    "Open",
                    key=f"open_group_{number}",
                    icon=":material/grid_view:",
                    on_click=update_view,
                    kwargs={"results": "images", "group": _get_group_option(number)}
                    | dict.fromkeys(("verdict", "label", "tag")),
                )
            _show_image_grid(entry, images[:THUMBNAILS_PER_GROUP], model, f"group_images_{number}")
    st.caption("Each row shows a group's most typical images. Click one to see why it was rejected.")


def _describe_group(number: int, images: list[ScoredImage]) -> str:
    text = f"**{_format_group(number)}: {format_count(len(images), 'image')}.**"
    if number == UNGROUPED:
        return f"{text} Each resembles too few other rejected images."
    if label := images[0].prediction.label:
        return f"{text} The model names them {escape_markdown(label)}, an unseen class with known attributes."
    class_name, count = find_most_common_nearest_class(images)
    return f"{text} Nearest seen class: {escape_markdown(class_name)}, for {count:,} of them."


def _show_images(entry: StoredBatch, images: list[ScoredImage], results: TriageResults, test_set: TestSetIndex) -> None:
    if not images:
        st.info("No image matches these filters.")
        return
    selected_images = [image for image in images if image.index in entry.selected_indices]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        placeholder = (
            f"Tag the {len(selected_images):,} selected"
            if selected_images
            else f"Tag all {format_count(len(images), 'image')}"
        )
        if (group := st.session_state.group) not in (ANY_OPTION, UNGROUPED_OPTION):
            show_class_addition(entry, results.groups[int(group)], test_set)
        show_tag_controls(entry, selected_images or images, placeholder, "images")
        if selected_images:
            st.button("Clear the selection", type="tertiary", on_click=clear_selection, args=(entry,))
        st.space("stretch")
        page_images = images[select_page("results_page", len(images), PAGE_SIZE)]

    def toggle_selection(index: int, is_selected: bool) -> None:
        (entry.selected_indices.add if is_selected else entry.selected_indices.discard)(index)

    with st.container(key="triage_grid"):
        key = f"triage_grid_{entry.id}_{entry.selection_version}"
        _show_image_grid(entry, page_images, test_set.model, key, toggle_selection)
    st.caption(
        "The highest scores come first. Click an image to see why it got its verdict, or select its checkbox to tag "
        "it. The class of a rejected image without a label is its nearest seen class."
    )


def _show_image_grid(
    entry: StoredBatch,
    images: list[ScoredImage],
    model: Recognizer,
    key: str,
    on_toggle: Callable[[int, bool], None] | None = None,
) -> None:
    thumbnails = [_build_thumbnail(entry, image, model) for image in images]
    clicked_index = show_thumbnails(thumbnails, key, min_width=THUMBNAIL_WIDTH, is_clickable=True, on_toggle=on_toggle)
    if clicked_index is not None:
        open_image_in_explore(entry, next(image for image in images if image.index == clicked_index))


def _build_thumbnail(entry: StoredBatch, image: ScoredImage, model: Recognizer) -> Thumbnail:
    prediction = image.prediction
    lines = [f"{prediction.verdict} {prediction.score:.3f}"]
    if prediction.label:
        lines.append(prediction.label)
    lines += [f"#{tag}" for tag in sorted(entry.batch.tags.get(image.index, ()))]
    return Thumbnail(
        image.thumbnail,
        "\n".join(lines),
        image.index,
        get_verdict_color(prediction.verdict),
        is_selected=image.index == entry.opened_index,
        tooltip=f"{image.name}\nNearest seen class: {image.nearest_class}",
        name=image.name,
        badge=_get_badge(image, model),
        is_checked=image.index in entry.selected_indices,
    )


def _show_unreadable_files(results: TriageResults) -> None:
    if not (files := results.unreadable_files):
        st.info("Every file was scored.")
        return
    rows = "".join(
        f"<tr><td>{escape(file.name)}</td><td>{escape(file.error_message)}</td></tr>"
        for file in files[select_page("results_page", len(files), PAGE_SIZE)]
    )
    st.html(f'<table class="triage-errors"><tr><th>File</th><th>Cause</th></tr>{rows}</table>')
