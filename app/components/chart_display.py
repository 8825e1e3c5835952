"""Displays Plotly figures in the current Streamlit theme."""

import plotly.graph_objects as go
import streamlit as st


def show_chart(figure: go.Figure, key: str) -> None:
    """Shows `figure` without Plotly's toolbar, which would cover part of it."""
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def get_foreground_color() -> str:
    """Returns a color that contrasts with the background of the current theme."""
    return "#f4f4f4" if st.context.theme.type == "dark" else "#1b1f24"
