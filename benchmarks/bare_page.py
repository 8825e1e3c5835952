"""The baseline of the app's timings: a Streamlit page that imports torch and shows an image and a chart."""

import plotly.graph_objects as go
import streamlit as st
import torch


@st.fragment
def show_selected_class() -> None:
    selected_class = st.segmented_control("Class", list("012345"), default="0", required=True, key="target_class")
    with st.container(key="counterfactual"):
        st.image(torch.full((256, 256), 40 * int(selected_class), dtype=torch.uint8).numpy())
    st.plotly_chart(go.Figure(go.Bar(y=torch.arange(6).roll(int(selected_class)).tolist())))


st.title("Bare")
show_selected_class()
