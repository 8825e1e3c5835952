"""Measures the rate of seen test samples that each bundled model accepts: python -m benchmarks.accept_rate

It reads only the stored validation and test scores, so it needs no data set. It writes the table of
docs/thresholds.md.
"""

from scipy.stats import betabinom, binom

from benchmarks.results import format_markdown_table, write_section
from gcm import checkpoint
from gcm.evaluation.scores import Scores
from gcm.evaluation.validation_scores import ValidationScores, compute_conformal_rank

MODELS = ("mnist", "cifar10", "colored-digits")
ACCEPT_RATES = (0.9, 0.95, 0.99)


def build_row(name: str, accept_rate: float) -> list[str]:
    directory = checkpoint.find_run_directory(name)
    gate = checkpoint.load_config(directory).gate
    validation = ValidationScores.load(directory)
    scores = Scores.load(directory)
    metrics = scores.compute_metrics(gate, validation.compute_thresholds(accept_rate)[gate])
    seen_count = int(scores.is_seen.sum())
    rank = compute_conformal_rank(len(validation), accept_rate)
    cells = [f"`{name}`", f"{len(validation):,}", f"{seen_count:,}", f"{100 * accept_rate:g}"]
    cells.append(f"{100 * metrics['seen_accepted']:.2f}")
    for distribution in (binom(seen_count, accept_rate), betabinom(seen_count, rank, len(validation) + 1 - rank)):
        lower, upper = distribution.interval(0.95)
        note = "" if lower <= round(metrics["seen_accepted"] * seen_count) <= upper else ", outside"
        cells.append(f"{100 * lower / seen_count:.2f} to {100 * upper / seen_count:.2f}{note}")
    return [*cells, f"{100 * metrics['unseen_rejected']:.1f}"]


if __name__ == "__main__":
    header = ["model", "validation", "seen test", "rate", "accepted", "binomial", "beta-binomial", "unseen rejected"]
    rows = [build_row(name, rate) for name in MODELS for rate in ACCEPT_RATES]
    write_section("thresholds.md", "accept-rates", format_markdown_table(header, rows))
