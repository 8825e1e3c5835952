"""Shows the lesson's current step above any page, and moves between steps."""

from html import escape

import streamlit as st

from components.lesson_steps import STEP_BUILDERS, Step
from gcm.plotting.grids import encode_data_uri
from view_state import get_view, is_view_from_url, read_parameter, switch_page, update_view

STEP_NUMBERS = {str(number): number for number in STEP_BUILDERS}


def read_step_number() -> int | None:
    """Returns the number of the current step, or None outside the lesson."""
    return read_parameter("step", None, STEP_NUMBERS.__getitem__)


def open_requested_step(page_name: str) -> None:
    """Replaces the view by that of the step which a button or a link such as `?step=3` requested, and opens its page.

    Call it before the view is resolved. `page_name` is that of the current page.
    """
    view = get_view()
    number = st.session_state.pop("requested_step", None)
    if is_view_from_url() and list(view) == ["step"]:
        number = STEP_NUMBERS.get(view["step"])
    if number is None:
        return
    step = STEP_BUILDERS[number]()
    view.clear()
    view.update(step.view, step=str(number))
    if step.page_name != page_name:
        switch_page(step.page_name)


def show_start_button() -> None:
    st.button("Start the lesson", type="primary", icon=":material/play_arrow:", on_click=_request_step, args=(1,))


def show_step_controls(number: int, step: Step, page_name: str) -> None:
    """Shows the buttons of step `number`. `page_name` is that of the current page, which may not be the step's."""
    if page_name != step.page_name or get_view()["model"] != step.view["model"]:
        st.button("Return to this step", on_click=_request_step, args=(number,))
    st.button("Leave the lesson", type="tertiary", icon=":material/close:", on_click=_leave_lesson)
    st.button("Back", key="lesson_back", disabled=number == 1, on_click=_request_step, args=(number - 1,))
    if number + 1 in STEP_BUILDERS:
        st.button("Next", key="lesson_next", type="primary", on_click=_request_step, args=(number + 1,))
    else:
        st.button("Finish", type="primary", on_click=_leave_lesson)


def show_step_text(step: Step) -> None:
    image = "" if step.image is None else f'<img alt="The sample of this step" src="{encode_data_uri(step.image)}">'
    st.html(
        f'<div class="lesson" role="status">{image}<div><p class="sentence">{escape(step.sentence)}</p>'
        f'<p class="task"><b>Try it:</b> {escape(step.task)}</p></div></div>'
    )


def _request_step(number: int) -> None:
    st.session_state.requested_step = number


def _leave_lesson() -> None:
    update_view(step=None)
