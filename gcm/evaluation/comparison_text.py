"""Describes the report's paired comparisons as sentences and table rows, for the CLI and the app."""

from gcm.evaluation.bootstrap import is_tie
from gcm.evaluation.schema import Abduction, Estimate, Report

# For each source of z: its row title, and its name inside a sentence.
Z_SOURCES = {
    "abducted": ("z abducted from the sample", "the abducted z"),
    "zero": ("z = 0", "a zero z"),
    "shuffled": ("z shuffled (from another sample)", "a shuffled z"),
    "prior": ("z sampled from the prior", "a z from the prior"),
    "class_mean": ("Class mean (no z)", "the class mean"),
}
SPACE_TITLES = {"features": "the classifier's features", "pixels": "pixels"}
TIE_DEFINITION = "A difference is a tie if its paired 95% bootstrap interval contains 0."


def format_interval(value: float, interval: list[float], scale: float = 100, decimals: int = 1) -> str:
    lower, upper = interval
    return f"{scale * value:.{decimals}f} ({scale * lower:.{decimals}f} to {scale * upper:.{decimals}f})"


def format_estimate(estimate: Estimate) -> str:
    return format_interval(estimate["value"], estimate["interval"])


def format_difference(estimate: Estimate, reference: Estimate) -> str:
    lower, upper = (100 * bound for bound in estimate["difference_interval"])
    difference = 100 * (estimate["value"] - reference["value"])
    decimals = 1
    # A bound that is displayed as 0 would read as a tie.
    while not is_tie(estimate) and 0 in (round(lower, decimals), round(upper, decimals)):
        decimals += 1
    text = f"{difference:+.{decimals}f} ({lower:+.{decimals}f} to {upper:+.{decimals}f})"
    return f"{text}, tie" if is_tie(estimate) else text


def classify_outcome(estimate: Estimate) -> str:
    """Returns the verb for how the reference method compares with the method of `estimate`."""
    if is_tie(estimate):
        return "ties with"
    return "is beaten by" if estimate["difference_interval"][0] > 0 else "beats"


def join_phrases(phrases: list[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def describe_outcomes(estimates: dict[str, Estimate], outcomes: tuple[str, ...]) -> list[str]:
    """Returns a clause such as "ties with A at 81.0 and B at 80.5" for each of `outcomes` that `estimates` contains."""
    phrases: dict[str, list[str]] = {outcome: [] for outcome in outcomes}
    for name, estimate in estimates.items():
        if (outcome := classify_outcome(estimate)) in phrases:
            phrases[outcome].append(f"{name} at {100 * estimate['value']:.1f}")
    return [f"{outcome} {join_phrases(names)}" for outcome, names in phrases.items() if names]


def describe_abduction(abduction: Abduction) -> list[str]:
    """Returns one summary for each space."""
    summaries = []
    for space, estimates in abduction["auroc"].items():
        controls = {Z_SOURCES[source][1]: estimate for source, estimate in estimates.items() if source != "abducted"}
        clauses = describe_outcomes(controls, ("beats", "ties with", "is beaten by"))
        auroc = 100 * estimates["abducted"]["value"]
        summaries.append(
            f"In {SPACE_TITLES[space]}, the abducted z has an AUROC of {auroc:.1f}. It {'. It '.join(clauses)}."
        )
    return summaries


def describe_abduction_samples(report: Report) -> str:
    sample_count = report["abduction"]["samples"]
    if sample_count == report["test_samples"]:
        return f"all {sample_count:,} test samples"
    return f"a random subset of {sample_count:,} of the {report['test_samples']:,} test samples"


def describe_missing_abduction(report: Report) -> str:
    if "auroc" not in report["metrics"]:
        return "The effect of abduction on AUROC cannot be measured, because the test data has no unseen class."
    return "This run's stored report does not include the effect of abduction. The command 'gcm evaluate' prints it."


def build_abduction_rows(estimates: dict[str, Estimate]) -> list[dict[str, str]]:
    """Returns a table row, in percent, for each source of z in one space."""
    reference = estimates["abducted"]
    return [
        {
            "Variant": Z_SOURCES[source][0],
            "AUROC": format_estimate(estimate),
            "Difference from abducted": "" if source == "abducted" else format_difference(estimate, reference),
        }
        for source, estimate in estimates.items()
    ]
