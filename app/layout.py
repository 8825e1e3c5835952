"""The frame of every page: navigation, session initialization and the page header."""

import streamlit as st
from preload import schedule_other_page_imports
from streamlit.navigation.page import StreamlitPage

from components import header, lesson_bar
from components.text import catch_gcm_errors
from session import initialize_session
from view_state import load_view

# The browser would fetch a Material icon from the internet, and a plain emoji makes Streamlit load a slow catalog.
FAVICON = '<svg viewBox="0 0 10 10"><text y="8.5" font-size="8">&#x1F500;</text></svg>'
# The stem of a file in `views/` -> its icon, and the question that the page answers.
PAGES = {
    "explore": ("swap_horiz", "What would this be as another class, and is it known?"),
    "gate": ("balance", "How good is the decision, and where does it fail?"),
    "embeddings": ("scatter_plot", "Where do counterfactuals land?"),
    "heatmaps": ("local_fire_department", "Which regions name the class, and which make the sample unseen?"),
    "triage": ("inbox", "Which of my new images are unknown, and what are they?"),
    "train": ("model_training", "What does faithful training do?"),
    "method": ("school", "How does it work, and do the paper's claims hold?"),
}


def show_app() -> None:
    st.set_page_config(header.PRODUCT_NAME, FAVICON, layout="wide")
    pages = [
        st.Page(f"views/{name}.py", title=name.capitalize(), icon=f":material/{icon}:")
        for name, (icon, _) in PAGES.items()
    ]
    _show_page(st.navigation(pages, position="top"))
    schedule_other_page_imports()


@catch_gcm_errors
def _show_page(page: StreamlitPage) -> None:
    load_view()
    page_name = page.title.lower()
    _, question = PAGES[page_name]
    lesson_bar.open_requested_step(page_name)
    header.show_header(question, page_name, initialize_session())
    page.run()
