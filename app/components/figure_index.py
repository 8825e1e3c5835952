"""The Method page's index of both papers' figures and tables, and the view of one of them."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from components.attributes import show_attribute_correlations
from components.boundary_view import show_boundaries
from components.figure_links import list_link_keys, show_link, show_scroll_script
from components.paper_figures import Figure, load_papers
from components.reconstruction_view import show_reconstructions
from components.results_view import (
    ENTANGLED_EXPERIMENTS,
    OPEN_SET_EXPERIMENTS,
    ZERO_SHOT_EXPERIMENTS,
    show_ablation,
    show_table,
    show_zero_shot_results,
)
from gcm.analysis import result_tables as tables
from gcm.data.task import Task
from gcm.inference.recognizer import Recognizer
from session import get_session
from view_state import get_view, read_parameter, update_view

# By figure id. The other figures are reproduced on other pages.
FIGURE_VIEWS: dict[str, Callable[[], object]] = {
    "fig-2": show_boundaries,
    "fig-7": show_reconstructions,
    "fig-a1": show_attribute_correlations,
    "fig-a2": partial(show_reconstructions, rank=1),
    "fig-a4": partial(show_reconstructions, has_heatmaps=True),
    "table-3": partial(show_zero_shot_results, tables.ACCURACY_METRICS),
    "table-4": partial(show_zero_shot_results, ("seen_accepted", "unseen_rejected", "cvb")),
    "table-5": lambda: show_table(tables.build_expert_table("flo"), "flo-full"),
    "table-a1": lambda: show_table(tables.build_expert_table("colored-digits"), "colored-digits-full"),
    "table-a2": lambda: show_table(tables.build_entanglement_table(), *ZERO_SHOT_EXPERIMENTS, *ENTANGLED_EXPERIMENTS),
    "table-a3": lambda: st.table(tables.build_class_split_table(), hide_index=True),
    "table-a4": lambda: show_table(tables.build_split_table(), *OPEN_SET_EXPERIMENTS),
    "table-a5": lambda: show_table(tables.build_closed_set_table(), *OPEN_SET_EXPERIMENTS),
    "table-a6": show_ablation,
    "gune-table-1": lambda: show_table(tables.build_gune_table(), "flo-full"),
}


def show_figures() -> None:
    papers = load_papers()
    entries = {figure.id: (paper.title, figure) for paper in papers for figure in paper.figures}
    show_scroll_script(figure for _, figure in entries.values())
    if entry := read_parameter("figure", None, entries.__getitem__):
        _show_figure(*entry)
        return
    linked_count = sum(bool(figure.links) for _, figure in entries.values())
    st.caption(
        f"{linked_count} of the {len(entries)} figures and tables below link to a view that this app computes. The "
        "others say why they do not. Your browser's Back button returns here."
    )
    for paper in papers:
        st.header(paper.title, anchor=False)
        if paper.note:
            st.caption(paper.note)
        for figure in paper.figures:
            with st.container(key=f"figure_row_{figure.id}"):
                text_column, link_column = st.columns([3, 2], vertical_alignment="center")
                text_column.markdown(f"**{figure.label}.** {_describe_figure(figure)}")
                if figure.links:
                    with link_column.container(horizontal=True, gap="xsmall"):
                        for key, link in list_link_keys(figure).items():
                            show_link(link, key)


def _describe_figure(figure: Figure) -> str:
    return figure.description + (f" :gray[{figure.note}]" if figure.note else "")


def _describe_missing_requirement(figure: Figure, model: Recognizer) -> str:
    """Returns why `model` cannot reproduce `figure`, or an empty string if it can."""
    if figure.id in ("fig-2", "fig-a1") and model.task is not Task.ZERO_SHOT:
        return "This figure needs a zero-shot model, whose unseen classes have attributes."
    if figure.id in ("fig-7", "fig-a2", "fig-a4") and "cgdl" not in model.networks:
        return "This figure needs an open-set model of images that was trained with the baseline gates."
    return ""


def _show_figure(paper_title: str, figure: Figure) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("All figures", icon=":material/arrow_back:", on_click=lambda: update_view(figure=None))
        st.container(key="figure_title").markdown(f"**{figure.label} of {paper_title}.** {_describe_figure(figure)}")
    if message := _describe_missing_requirement(figure, get_session().model):
        st.info(f"{message} The button below selects a bundled one.", icon=":material/info:")
    elif figure.id in FIGURE_VIEWS:
        with st.container(key="figure_view"):
            FIGURE_VIEWS[figure.id]()
    with st.container(horizontal=True, gap="xsmall"):
        for key, link in list_link_keys(figure).items():
            if link.figure != figure.id or link.model not in (None, get_view()["model"]):
                show_link(link, key)
