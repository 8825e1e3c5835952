"""The Heatmaps page: the regions that decide the gate's verdict, beside those that decide the classifier's class."""

from dataclasses import dataclass

import numpy as np
import streamlit as st

import cache
from components import heatmap_cards
from components.attributes import show_attribute_changes
from components.heatmap_results import (
    MASKED_FRACTION,
    ClassHeatmaps,
    GateHeatmap,
    call_cached,
    compute_class_heatmaps,
    compute_gate_heatmap,
)
from components.picker import show_compact_picker, show_missing_image_notice, show_target_picker
from components.segments import select_segment
from components.thumbnails import Thumbnail, show_thumbnails
from gcm.analysis.saliency import SaliencyMethod, overlay_saliency
from gcm.data.task import Task
from gcm.inference.explanation import Explanation
from gcm.plotting.style import get_verdict_color
from session import SessionContext, get_session
from view_state import bind_choice, bind_choices

PER_IMAGE_CLASS_OPTION = "The class of each image"
# The keys are the values of the URL parameters `explains` and `scale`.
SUBJECT_LABELS = {"gate": "The gate", "class": "The class"}
SCALE_LABELS = {"image": "Per image", "shared": "Shared"}
# The labels are also the values of the URL parameter `method`.
METHOD_LABELS = {SaliencyMethod.GRAD_CAM: "Grad-CAM", SaliencyMethod.OCCLUSION: "Occlusion"}
METHOD_DESCRIPTIONS = {
    SaliencyMethod.GRAD_CAM: "Grad-CAM weights one of the classifier's feature maps by the class score's gradient.",
    SaliencyMethod.OCCLUSION: "Occlusion masks one patch at a time and marks where the class score drops.",
}
DEFAULT_GRID_SAMPLE_COUNT = 4
MAX_GRID_SAMPLE_COUNT = 8
OPACITY_PERCENT_STEP = 5
DEFAULT_OPACITY_PERCENT = 85
MIN_THUMBNAIL_WIDTH = 115  # In pixels. A phone shows three per row.


@dataclass(frozen=True)
class Settings:
    subject: str
    method: SaliencyMethod
    class_option: str
    is_scale_shared: bool
    opacity: float


def show_settings(session: SessionContext) -> Settings:
    class_options = [PER_IMAGE_CLASS_OPTION, *session.model.classes]
    default_subject = "gate" if session.has_image and session.explanation.verdict == "unseen" else "class"
    subject_binding = bind_choice("explains", list(SUBJECT_LABELS), default_subject)
    method_binding = bind_choice("method", METHOD_LABELS, SaliencyMethod.GRAD_CAM)
    class_binding = bind_choice("evidence", class_options, PER_IMAGE_CLASS_OPTION)
    scale_binding = bind_choice("scale", list(SCALE_LABELS), "image")
    opacity_binding = bind_choice("opacity", range(0, 101, OPACITY_PERCENT_STEP), DEFAULT_OPACITY_PERCENT)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="small"):
        subject = select_segment("Explain in detail", SUBJECT_LABELS, subject_binding)
        method = select_segment("Method for the class", METHOD_LABELS, method_binding)
        class_option = st.selectbox("Evidence for", class_options, width=230, **class_binding)
        scale = select_segment("Color scale", SCALE_LABELS, scale_binding)
        percent = st.slider("Opacity", 0, 100, step=OPACITY_PERCENT_STEP, format="%d%%", width=150, **opacity_binding)
    return Settings(subject, method, class_option, scale == "shared", percent / 100)


def list_counterfactual_classes(explanation: Explanation) -> list[str]:
    """Returns the displayed classes, or none if the run was exported without the images that it retrieves."""
    return [] if explanation.shows_placeholders else explanation.displayed_classes


def load_gate_heatmap(session: SessionContext, explanation: Explanation) -> GateHeatmap:
    return call_cached(session, compute_gate_heatmap, session.model_key, explanation.evidence.inputs[0])


def load_class_heatmaps(
    session: SessionContext, explanation: Explanation, settings: Settings, target_classes: list[str]
) -> ClassHeatmaps:
    """Returns the heatmaps of the sample, then of its counterfactuals for `target_classes`."""
    images = np.stack([explanation.evidence.inputs[0], *map(explanation.render_counterfactual, target_classes)])
    predicted_class = explanation.label or explanation.classes[int(explanation.evidence.logits.argmax())]
    class_names = [predicted_class, *target_classes]
    if settings.class_option != PER_IMAGE_CLASS_OPTION:
        class_names = [settings.class_option] * len(images)
    return call_cached(session, compute_class_heatmaps, session.model_key, images, class_names, settings.method)


def build_class_thumbnails(rows: list[ClassHeatmaps], settings: Settings) -> list[Thumbnail]:
    max_value = max((float(row.maps.max()) for row in rows), default=0) if settings.is_scale_shared else None
    return [
        Thumbnail(overlay, f"for {name}\n{margin:.1f} → {masked_margin:.1f}")
        for row in rows
        for overlay, name, margin, masked_margin in zip(
            overlay_saliency(row.images, row.maps, settings.opacity, max_value),
            row.class_names,
            row.margins,
            row.masked_margins,
            strict=True,
        )
    ]


def show_feature_notice(session: SessionContext) -> None:
    has_attributes = session.model.task is Task.ZERO_SHOT and session.has_image
    st.info(
        "This model takes feature vectors as input, so it has no heatmaps. For heatmaps, train on the images with a "
        "backbone." + (" The chart below compares classes by their attributes." if has_attributes else ""),
        icon=":material/info:",
    )
    show_compact_picker()
    if has_attributes:
        show_target_picker("Swap the class to")
        show_attribute_changes(300)


def show_gate_details(explanation: Explanation, heatmap: GateHeatmap, settings: Settings) -> None:
    max_value = float(np.abs(heatmap.values).max()) if settings.is_scale_shared else None
    thumbnails = [
        Thumbnail(
            heatmap.render(settings.opacity, max_value, is_opposing),
            f"evidence for {'unseen' if heatmap.is_above_threshold != is_opposing else 'seen'}",
        )
        for is_opposing in (False, True)
    ]
    if list_counterfactual_classes(explanation):
        nearest_class = explanation.ranked_seen_and_unseen[0][0]
        caption = f"{explanation.format_caption(nearest_class)}\nthe nearest seen class"
        thumbnails.append(Thumbnail(explanation.render_counterfactual(nearest_class), caption))
    thumbnails += [
        Thumbnail(
            heatmap.masked_images[fraction],
            f"{fraction:.0%} masked: {prediction.score:.3f}\n{heatmap_cards.describe_verdict(prediction)}",
            border_color=get_verdict_color(prediction.verdict),
        )
        for fraction, prediction in heatmap.predictions.items()
    ]
    show_thumbnails(thumbnails, "heat", min_width=150)
    st.caption(
        "The gate's heatmap masks one patch at a time with the image's median color, infers z again, and measures the "
        "distance to the new nearest counterfactual. It can mark only what is in the image, not what is missing from "
        "it. The framed images check it: the gate scores each again with up to that fraction of the hottest pixels "
        "masked."
    )


def show_class_details(session: SessionContext, settings: Settings) -> None:
    explanation = session.explanation
    target_classes = list_counterfactual_classes(explanation)
    heatmaps = load_class_heatmaps(session, explanation, settings, target_classes)
    captions = ["your image", *map(explanation.format_caption, target_classes)]
    show_thumbnails(build_class_thumbnails([heatmaps], settings), "heat", min_width=MIN_THUMBNAIL_WIDTH)
    show_thumbnails(map(Thumbnail, heatmaps.images, captions), "plain", min_width=MIN_THUMBNAIL_WIDTH)
    zero_shot_note = (
        " The heatmap of an unseen class combines those of seen classes with similar attributes, and the margins come "
        "from the prior-z classifier."
    )
    st.caption(
        f"{METHOD_DESCRIPTIONS[settings.method]} Each caption gives the classifier's margin for that class, before and "
        f"after the hottest {MASKED_FRACTION:.0%} is masked. Below 0, the classifier prefers another class."
        + (zero_shot_note if session.model.task is Task.ZERO_SHOT else "")
    )


def show_grid(session: SessionContext, sample_indices: list[int], settings: Settings) -> None:
    test_set = session.test_set
    sample_ids = {sample_index: test_set.sample_ids[sample_index] for sample_index in sample_indices}
    selected_indices = st.multiselect(
        "Images",
        sample_indices,
        format_func=lambda sample_index: (
            f"{test_set.get_true_class(sample_index)} (no. {sample_indices.index(sample_index) + 1})"
        ),
        max_selections=MAX_GRID_SAMPLE_COUNT,
        **bind_choices("images", sample_ids, sample_indices[:DEFAULT_GRID_SAMPLE_COUNT], MAX_GRID_SAMPLE_COUNT),
    )
    explanations = [cache.explain_sample(session.model_key, sample_index) for sample_index in selected_indices]
    if settings.subject == "gate":
        heatmaps = [load_gate_heatmap(session, explanation) for explanation in explanations]
        max_value = max((float(heatmap.values.max()) for heatmap in heatmaps), default=0)
        thumbnails = [
            Thumbnail(
                heatmap.render(settings.opacity, max_value if settings.is_scale_shared else None),
                f"{heatmap_cards.describe_verdict(heatmap.predictions[0])}\n"
                f"{heatmap.predictions[0].score:.3f} → {heatmap.predictions[MASKED_FRACTION].score:.3f}",
            )
            for heatmap in heatmaps
        ]
        st.caption(f"Each caption gives the gate's score before and after the hottest {MASKED_FRACTION:.0%} is masked.")
        show_thumbnails(thumbnails, "heat_grid", min_width=MIN_THUMBNAIL_WIDTH)
        return
    rows = [
        load_class_heatmaps(session, explanation, settings, list_counterfactual_classes(explanation))
        for explanation in explanations
    ]
    content = "counterfactuals" if session.model.generates_images else "retrieved real images"
    st.caption(f"Each row shows a test image, then its {content}.")
    show_thumbnails(build_class_thumbnails(rows, settings), "heat_grid", len(rows[0].images) if rows else None)


def show_page(session: SessionContext) -> None:
    if session.model.config.kind == "features":
        show_feature_notice(session)
        return

    st.html(heatmap_cards.STYLESHEET_PATH)
    input_column, gate_column, class_column = st.columns([1, 2.8, 2.8], gap="small")
    # The image has a slot of its own, so that the picker keeps its position, and stays open, when there is no image.
    with input_column, st.container(key="heatmap_input", gap="xsmall"):
        image_slot = st.container()
        show_compact_picker()
    if not session.has_image:
        with gate_column:
            show_missing_image_notice()
        return

    settings = show_settings(session)
    with image_slot:
        heatmap_cards.show_input_image(session.explanation.image)
    with class_column:
        heatmap_cards.show_class_card(load_class_heatmaps(session, session.explanation, settings, []), settings.opacity)
    with gate_column:
        gate_heatmap = load_gate_heatmap(session, session.explanation)
        heatmap_cards.show_gate_card(gate_heatmap, session.model, settings.opacity)
    if settings.subject == "gate":
        show_gate_details(session.explanation, gate_heatmap, settings)
    else:
        show_class_details(session, settings)

    if sample_indices := session.test_set.filter_available(session.test_set.find_indices())[:30].tolist():
        st.header("Compare several images", anchor=False)
        if st.toggle("Show the grid", **bind_choice("grid", {False: "false", True: "true"}, False)):
            show_grid(session, sample_indices, settings)


show_page(get_session())
