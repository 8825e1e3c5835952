"""The display of exceptions that no page, fragment or callback catches."""

import streamlit as st

from access import is_owner


def show_uncaught_error(error: Exception) -> bool:
    """Shows the traceback only to the owner. Returns True, which suppresses Streamlit's own display."""
    if is_owner():
        st.exception(error)
    else:
        st.error("The app failed with an internal error. The details are in the server's log.", icon=":material/error:")
    return True
