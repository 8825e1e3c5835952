"""States a prediction and its reason in sentences."""

from gcm.inference.prediction import Prediction


def describe_verdict(prediction: Prediction) -> str:
    if prediction.verdict == "seen":
        return f"Seen: the model calls this {prediction.label}."
    if prediction.label is None:
        return "Unseen: none of the known classes."
    return f"Unseen: the model calls this {prediction.label}, a class that it knows only by description."


def describe_reason(prediction: Prediction, gate: str, seen: list[str], unseen: list[str]) -> str:
    """Returns the comparison that decided the verdict. The classes `seen` and `unseen` are sorted nearest first."""
    threshold = prediction.threshold
    if unseen and prediction.label is None:
        return "The sample is too far from the counterfactual of every class, seen or unseen, to be given a label."
    is_distance_gate = gate != "eq3"
    value = prediction.distances[seen[0]] if is_distance_gate else prediction.score
    decimals = next((n for n in range(2, 7) if round(value, n) != round(threshold, n)), 2)
    value_text = f"{value:.{decimals}f}"
    comparison = f"{'beyond' if value > threshold else 'within'} the threshold of {threshold:.{decimals}f}."
    if not is_distance_gate:
        return f"A classifier trained on its counterfactuals (Eq. 3) scores it {value_text}, {comparison}"
    reason = f"The nearest counterfactual ({seen[0]}) is at distance {value_text}, {comparison}"
    if unseen:
        reason = (
            f"The nearest seen counterfactual ({seen[0]}) is {value_text} times as far as the nearest unseen one "
            f"({unseen[0]}), {comparison}"
        )
    if prediction.verdict == "unseen" and value <= threshold:
        if gate == "paper":
            return f"{reason} The paper's second test, on the inferred class attribute, rejects the sample."
        return f"{reason} The outlier test rejects the image: its colors and textures are unlike the training data."
    if prediction.verdict == "seen" and prediction.label != seen[0]:
        return f"{reason} The label comes from the classifier, which predicts {prediction.label}."
    if prediction.verdict == "unseen" and unseen and prediction.label != unseen[0]:
        return f"{reason} The label comes from the unseen expert, which predicts {prediction.label}."
    return reason
