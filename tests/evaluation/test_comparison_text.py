from gcm.evaluation.comparison_text import build_abduction_rows, describe_abduction
from gcm.evaluation.report_text import describe_gate_ranking

GATES = {
    "counterfactual": {"macro_f1": 0.8, "auroc": 0.82},
    "class_mean": {"macro_f1": 0.75, "auroc": 0.823},
    "max_logit": {"macro_f1": 0.7, "auroc": 0.84},
}
REPORT = {"gate": "counterfactual", "gates": GATES, "metrics": GATES["counterfactual"]}


def make_estimate(value, reference):
    difference = value - reference
    return {
        "value": value,
        "interval": [value - 0.03, value + 0.03],
        "difference_interval": [difference - 0.01, difference + 0.01],
    }


def test_gate_ranking_separates_wins_from_ties():
    intervals = {
        metric: {gate: make_estimate(values[metric], reference) for gate, values in GATES.items()}
        for metric, reference in GATES["counterfactual"].items()
    }
    text = describe_gate_ranking(REPORT | {"intervals": intervals})
    assert "Macro-F1 of 80.0 beats every other gate." in text
    assert (
        "AUROC of 82.0 is beaten by Largest logit at 84.0. It ties with Nearest class mean (control) at 82.3." in text
    )


def test_gate_ranking_without_intervals_names_higher_gates():
    text = describe_gate_ranking(REPORT)
    assert "Macro-F1 of 80.0 is not exceeded." in text
    assert "AUROC of 82.0 is below that of Nearest class mean (control) at 82.3 and Largest logit at 84.0." in text
    assert "no intervals" in text


def test_abduction_text_follows_the_paired_intervals():
    values = {"abducted": 0.9, "zero": 0.7, "prior": 0.895, "class_mean": 0.95}
    estimates = {source: make_estimate(value, 0.9) for source, value in values.items()}
    assert describe_abduction({"samples": 10, "auroc": {"pixels": estimates}}) == [
        "In pixels, the abducted z has an AUROC of 90.0. It beats a zero z at 70.0. "
        "It ties with a z from the prior at 89.5. It is beaten by the class mean at 95.0."
    ]
    assert [row["Difference from abducted"] for row in build_abduction_rows(estimates)] == [
        "",
        "-20.0 (-21.0 to -19.0)",
        "-0.5 (-1.5 to +0.5), tie",
        "+5.0 (+4.0 to +6.0)",
    ]


def test_difference_bound_near_zero_gets_a_second_decimal():
    estimates = {"abducted": make_estimate(0.9, 0.9), "zero": make_estimate(0.8898, 0.9)}
    assert build_abduction_rows(estimates)[1]["Difference from abducted"] == "-1.02 (-2.02 to -0.02)"
