"""The Method page's first section: the causal graph, the three steps, and the equations on the selected image."""

import streamlit as st

from charts.z_chart import plot_z
from components.causal_graph import GRAPH_WIDTH, render_causal_graph
from components.chart_display import get_foreground_color, show_chart
from components.equation_card import show_image_pair
from components.gate_equations import show_gate_equations
from components.loss_equations import LossExample, show_loss_equations
from components.picker import show_compact_picker, show_missing_image_notice, show_target_picker
from components.thumbnails import Thumbnail, show_thumbnails
from components.verdict import show_verdict
from gcm.data.task import Task
from session import SessionContext, get_session

MAX_DISPLAYED_ATTRIBUTES = 16
CLASS_ENCODINGS = {Task.OPEN_SET: "a one-hot vector", Task.ZERO_SHOT: "a vector of descriptive attributes"}


def show_method_steps() -> None:
    session = get_session()
    _show_introduction()
    if not session.has_image:
        show_missing_image_notice()
    _show_counterfactual_steps(session)
    show_gate_equations(session.model, session.optional_explanation)
    if session.has_image:
        show_verdict(session)
    show_loss_equations(LossExample.from_session(session) if session.has_image else None)
    st.caption(
        "Equations are numbered as in Yue et al., *Counterfactual Zero-Shot and Open-Set Visual Recognition*, CVPR "
        "2021."
    )


def _show_introduction() -> None:
    row = st.container(horizontal=True, gap="medium", vertical_alignment="center")
    with row.container(key="graph", width=GRAPH_WIDTH):
        st.image(render_causal_graph(get_foreground_color()), width=GRAPH_WIDTH)
    with row.container(key="introduction"):
        st.markdown(
            "An image $x$ has two causes: its **class** $y$ and its **style** $z$, which is everything else (slant, "
            "pose, background). A *generative causal model* (GCM) learns to generate $x$ from both, and to infer $z$ "
            "from $x$.\n\n"
            "It can then answer the question: *what would this image look like if it had another class?* The answer is "
            "a **counterfactual**. If the image is far from its counterfactual for every seen class, the model "
            "predicts that it is **unseen**."
        )
        show_compact_picker()


def _show_counterfactual_steps(session: SessionContext) -> None:
    model = session.model
    abduct_column, set_column, generate_column = st.columns(3, border=True)
    abduct_column.markdown("**1. Abduct.** Infer the style from the image, $z = z(x)$.")
    set_column.markdown(
        f"**2. Set.** Keep $z$, and replace the class $y$, which here is {CLASS_ENCODINGS[model.task]}."
    )
    generate_column.markdown(
        r"**3. Generate.** Generate a sample from the same style and the new class, $\tilde x = X_y[z(x)]$."
    )
    if not session.has_image:
        return
    explanation = session.explanation
    with abduct_column, st.container(horizontal=True, gap="xsmall", wrap=False):
        with st.container(width=105):
            show_thumbnails([Thumbnail(explanation.image, "x")], "abducted", 1)
        with st.container(gap=None):
            show_chart(plot_z(explanation.evidence.z[0].tolist()), "z")
            st.caption("The components of z", text_alignment="center")
    with set_column:
        show_target_picker("Set the class to")
        attribute_vector = model.manifest.attributes[model.classes.index(session.target)]
        values = ", ".join(f"{value:.2g}" for value in attribute_vector[:MAX_DISPLAYED_ATTRIBUTES])
        st.markdown(f"$y$ = ({values}{', …' if len(attribute_vector) > MAX_DISPLAYED_ATTRIBUTES else ''})")
    with generate_column:
        show_image_pair(explanation, session.target, ("x", explanation.format_caption(session.target)), "generated")
    if not model.networks.gcm.generates_images:
        st.caption(
            "This model's GCM operates on features, so $x$ is a vector. "
            + (
                "A renderer decodes each counterfactual vector into an image."
                if model.generates_images
                else "Each counterfactual vector is shown by retrieving the nearest real image."
            )
        )
