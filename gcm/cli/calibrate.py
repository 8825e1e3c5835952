"""The `gcm calibrate` command."""

from typing import Annotated

from tyro.conf import Positional, arg

import gcm
from gcm.cli.options import DeviceOption
from gcm.errors import GcmError


def calibrate(
    run: Annotated[Positional[str], arg(metavar="RUN", help="The name or directory of a run.")],
    accept_rate: Annotated[float | None, arg(help_behavior_hint="")] = None,
    reset: bool = False,
    device: DeviceOption = "auto",
) -> None:
    """Saves the thresholds that accept a given rate of seen samples. Without an option, prints the saved threshold.

    Args:
        accept_rate: The fraction of seen samples to accept, such as 0.95. The validation samples set the threshold.
        reset: Restore the thresholds that training set.
    """
    from gcm.evaluation.operating_point import save_accept_rate
    from gcm.evaluation.report_text import describe_calibration, describe_test_rates
    from gcm.evaluation.schema import get_stored_report

    if reset and accept_rate is not None:
        raise GcmError("--accept-rate and --reset cannot be combined.")
    model = gcm.load(run, device)
    if accept_rate is not None or (reset and model.manifest.operating_point):
        previous_threshold = model.threshold
        model = save_accept_rate(model, accept_rate)
        print(f"Saved the threshold {model.threshold:.4g} in place of {previous_threshold:.4g}.")
    else:
        print(f"The saved threshold is {model.threshold:.4g}.")
    print(describe_calibration(model.manifest))
    print(describe_test_rates(get_stored_report(model.manifest)))
    if operating_point := model.manifest.operating_point:
        print(f"--reset restores the trained threshold, {operating_point.trained_thresholds[model.config.gate]:.4g}.")
