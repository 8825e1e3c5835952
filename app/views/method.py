"""The Method page: how the method works, the papers' figures, and whether their claims hold."""

from pathlib import Path

import streamlit as st

from components.claims_view import show_claims
from components.figure_index import show_figures
from components.method_steps import show_method_steps
from components.results_view import show_results
from components.segments import select_segment
from view_state import bind_choice

STYLESHEET_PATH = Path(__file__).with_suffix(".css")
# The value of the URL parameter `section` -> its title, and the function that shows it. Only one section runs.
SECTIONS = {
    "steps": ("How it works", show_method_steps),
    "figures": ("The paper, figure by figure", show_figures),
    "results": ("Five-split results", show_results),
    "claims": ("Do the claims hold?", show_claims),
}


def show_page() -> None:
    st.html(STYLESHEET_PATH)
    titles = {name: title for name, (title, _) in SECTIONS.items()}
    binding = bind_choice("section", list(SECTIONS), "steps")
    section = select_segment("Section", titles, binding, wrap=True, label_visibility="collapsed")
    with st.container(key=f"section_{section}"):
        SECTIONS[section][1]()


show_page()
