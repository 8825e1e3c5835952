"""The page that a browser gets while the server still imports torch."""

import streamlit as st


def show_loading_page() -> None:
    """Shows a message. A browser loads an element type's code on first use, so hidden elements make it do that now."""
    st.html("<style>.st-key-preloaded { visibility: hidden; }</style><p>Starting…</p>")
    with st.container(key="preloaded"):
        st.image('<svg viewBox="0 0 9 1"></svg>')
        st.selectbox("Placeholder", [])
        st.button("Placeholder")
        st.segmented_control("Placeholder", [0])
        st.slider("Placeholder")
        st.pagination(2)
        st.components.v2.component("placeholder", html="<p></p>")()
