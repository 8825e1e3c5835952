"""The `gcm predict` command."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import gcm
from gcm.cli.options import AcceptRateOption, DeviceOption, ModelArgument
from gcm.cli.output import format_json, print_stderr
from gcm.errors import GcmError


def predict(
    model: ModelArgument,
    files: Annotated[
        Positional[list[Path]],
        arg(metavar="FILE|DIR...", help="Images, directories to search recursively, or npz files of feature vectors."),
    ],
    json: bool = False,
    csv: bool = False,
    accept_rate: AcceptRateOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Prints the verdict (seen or unseen) and the class of each image or feature vector.

    Args:
        json: Print a JSON list with one object per file.
        csv: Print a CSV table with one row per file.
    """
    from gcm.inference import batch

    if json and csv:
        raise GcmError("--json and --csv cannot be combined.")
    recognizer = gcm.load(model, device, accept_rate=accept_rate)
    npz_files = [path for path in files if path.suffix.lower() == ".npz" and path.is_file()]
    image_files, skip_reasons = batch.find_image_files([path for path in files if path not in npz_files])
    for skipped_path, reason in skip_reasons.items():
        print_stderr(f"Skipped {skipped_path}: it {reason}.")
    if not image_files and not npz_files:
        raise GcmError(f"Found no image file (such as .png or .jpg) in: {', '.join(map(str, files))}.")
    if csv:
        sys.stdout.write(batch.format_csv_header(recognizer.classes))
    json_results = []
    has_errors = False
    npz_results = (batch.predict_npz(recognizer, path) for path in npz_files)
    for results in chain(batch.predict_files(recognizer, image_files), npz_results):
        if json:
            json_results += results
        else:
            text = batch.format_results_csv(results, recognizer.classes) if csv else batch.format_results_text(results)
            print(text, end="", flush=True)
        if errors := [result["error"] for result in results if "error" in result]:
            print_stderr("\n".join(errors))
            has_errors = True
    if json:
        print(format_json(json_results))
    if has_errors:
        raise SystemExit(1)
