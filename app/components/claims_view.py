"""The Method page's comparison of the paper's claims with the stored reports."""

import streamlit as st

from components.abduction_view import show_abduction_tables
from components.results_view import show_ablation
from gcm import checkpoint
from gcm.evaluation.report_text import describe_faithfulness
from gcm.evaluation.schema import get_stored_report
from session import get_session


def show_claims() -> None:
    report = get_session().test_set.report
    st.markdown(
        "**Abduction helps the gate in pixels, and adds little in a classifier's features.** The paper measures "
        "open-set distances in pixels, where a counterfactual must match the sample's style to be near it. A "
        "classifier's features have already discarded most of the style, so there a class mean does about as well."
    )
    with st.container(key="abduction"):
        show_abduction_tables(report)
    st.markdown("**Faithfulness alone does not show that a counterfactual is specific to its sample.**")
    st.caption(f"Measured on this model: {describe_faithfulness(report['metrics'])}")
    st.markdown(
        "**The bundled models do not establish that the paper's losses improve the gate.** `mnist` and "
        "`mnist-entangled` differ in β and ν, but also in two losses that are not the paper's, so the pair does not "
        "isolate that claim."
    )
    st.caption(f"The macro-F1 of `mnist` versus `mnist-entangled` is {_describe_bundled_pair()}")
    st.markdown("**The ablation of the paper's Table A6** removes each term of Eq. 5, and then all, on MNIST.")
    show_ablation()


def _describe_bundled_pair() -> str:
    faithful, entangled = (
        get_stored_report(checkpoint.load_manifest(checkpoint.find_run_directory(name)))["gates"]
        for name in ("mnist", "mnist-entangled")
    )
    comparisons = [
        f"{100 * faithful[gate]['macro_f1']:.1f} versus {100 * entangled[gate]['macro_f1']:.1f} with {description}"
        for gate, description in {"counterfactual": "our gate", "paper": "the paper's gate"}.items()
    ]
    return f"{', and '.join(comparisons)}."
