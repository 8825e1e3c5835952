"""The colors of every figure and page. They follow Okabe and Ito's palette, which is safe for color-blind readers."""

SEEN_COLOR = "#1f86c9"
UNSEEN_COLOR = "#d55e00"
COUNTERFACTUAL_COLOR = "#009e73"
PRIOR_COLOR = "#cc79a7"
MUTED_COLOR = "#9aa3ad"


def get_verdict_color(verdict: str) -> str:
    return SEEN_COLOR if verdict == "seen" else UNSEEN_COLOR
