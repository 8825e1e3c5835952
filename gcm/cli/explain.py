"""The `gcm explain` command."""

from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import gcm
from gcm.cli.options import AcceptRateOption, DeviceOption, ModelArgument, PrecisionOption
from gcm.cli.output import write_output
from gcm.errors import GcmError


def explain(
    model: ModelArgument,
    file: Annotated[Positional[Path], arg(metavar="FILE")],
    out: Path,
    target: str | None = None,
    accept_rate: AcceptRateOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Saves a figure of an image's counterfactuals (rendered or retrieved), distances and verdict.

    Args:
        out: The output file, which must end in .png or .html.
        target: The class of the large counterfactual. The default is the farthest class.
    """
    if out.suffix.lower() not in (".png", ".html"):
        raise GcmError(f"--out must end in .png or .html, not '{out}'.")
    if out.exists() and file.exists() and out.samefile(file):
        raise GcmError(f"--out '{out}' is the input image; choose another file for the figure.")
    explanation = gcm.load(model, device, precision, accept_rate=accept_rate).explain(file)
    write_output(
        out, explanation.to_png(target) if out.suffix.lower() == ".png" else explanation.to_html(target).encode()
    )
    print(explanation.summary)
