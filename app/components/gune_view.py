"""The figures of Gune et al., for the Gate page."""

import streamlit as st

from charts import gune_charts
from components.chart_display import show_chart
from components.segments import select_segment
from gcm.analysis.testset_index import TestSetIndex
from view_state import bind_choice, create_view_fragment

# The labels are also the values of the URL parameter `gune_training`.
VARIANT_LABELS = {"gune": "Cooperative", "gune_pretrained": "Pretrained"}


@create_view_fragment
def show_gune_view(test_set: TestSetIndex) -> None:
    st.header("Inside the domain classifier of Gune et al. (our reconstruction)", anchor=False)
    binding = bind_choice("gune_training", VARIANT_LABELS, "gune")
    gate = select_segment("Training", VARIANT_LABELS, binding)
    classifier = getattr(test_set.model.networks, gate)
    training_column, confidence_column, gamma_column = st.columns(3, gap="medium")
    with training_column:
        st.caption(
            "This estimates the distance between generated and real samples. The generator stops training when it "
            "**converges**."
        )
        show_chart(gune_charts.plot_wasserstein(classifier), "wasserstein")
    with confidence_column:
        st.caption("The **confidence** on training batches is the largest probability minus the second largest.")
        chart_container = st.container()
        epoch_count = int(classifier.epoch_count)
        epoch = st.slider("Epoch", 1, epoch_count, **bind_choice("gune_epoch", range(1, epoch_count + 1), epoch_count))
        with chart_container:
            show_chart(gune_charts.plot_confidence_histograms(classifier, epoch), "confidence")
    with gamma_column:
        st.caption("If the confidence is below **γ**, all classes are searched. The capacity is H with a perfect gate.")
        show_chart(gune_charts.plot_gamma_sweep(test_set.scores, gate, test_set.thresholds[gate]), "gamma")
