"""Detects the two failure modes of faithful training: posterior collapse, and class leakage into z."""

from dataclasses import dataclass

MIN_HEALTHY_KL = 0.5  # In nats. Below this, z carries less than one bit about a sample.
MAX_LEAKAGE = 0.6  # The probe's accuracy on a scale from chance (0) to perfect (1).


@dataclass(frozen=True)
class Diagnosis:
    is_healthy: bool
    advice: str


def compute_max_probe_accuracy(class_count: int) -> float:
    """Returns the accuracy of a linear probe on z above which z counts as leaking the class."""
    return 1 / class_count + MAX_LEAKAGE * (1 - 1 / class_count)


def diagnose_kl(kl: float) -> Diagnosis:
    """Checks for posterior collapse, given the mean KL divergence of z in nats."""
    if kl < MIN_HEALTHY_KL:
        return Diagnosis(
            False, f"z is ignored (KL {kl:.2f} nats): every counterfactual is a class average. Lower beta."
        )
    return Diagnosis(True, f"z is in use: it holds {kl:.1f} nats about each sample. If this falls to 0, lower beta.")


def diagnose_probe(accuracy: float, class_count: int) -> Diagnosis:
    """Checks for class leakage, given the `accuracy` of a linear probe that predicts the class from z."""
    measurement = f"a probe predicts the class from z with {accuracy:.1%} accuracy (chance is {1 / class_count:.0%})"
    if accuracy > compute_max_probe_accuracy(class_count):
        return Diagnosis(False, f"z leaks the class: {measurement}. Counterfactuals keep the source class. Raise beta.")
    return Diagnosis(True, f"z keeps most of the class out: {measurement}. If this increases, raise beta.")
