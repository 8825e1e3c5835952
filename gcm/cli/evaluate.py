"""The `gcm evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import gcm
from gcm.cli.options import AcceptRateOption, DeviceOption, ModelArgument, PrecisionOption
from gcm.cli.output import format_json, print_stderr, write_output
from gcm.errors import GcmError
from gcm.utils.paths import expand_path

if TYPE_CHECKING:
    from gcm.inference.recognizer import Recognizer

MAX_PRINTED_SKIP_MESSAGES = 10


def evaluate(
    model: ModelArgument,
    dataset: str = "",
    accept_rate: AcceptRateOption = None,
    json: bool = False,
    predictions: Path | None = None,
    pictures: int = 0,
    judge: str = "",
    exact: int = 0,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Evaluates every gate of a model on the test split of its data set, or on other labeled data.

    Args:
        dataset: The path or name of other labeled data. Its test split is used or, if it has none, every sample.
            Classes are matched by name, and those that the model lacks count as unseen.
        json: Print the report as JSON, with rates as fractions.
        predictions: Also write a CSV file with one row per test sample.
        pictures: Also evaluate the counterfactuals of this many test images. The first use trains an evaluator.
        judge: A pretrained model, such as facebook/dinov2-small, to use as the evaluator instead of a small CNN.
        exact: For a zero-shot model, also compute the exact form of Eq. 3 on this many test samples.
    """
    from gcm.evaluation import changed_data, report, report_text

    for flag, sample_count in (("--pictures", pictures), ("--exact", exact)):
        if sample_count < 0 or sample_count == 1:
            raise GcmError(f"{flag} needs at least 2 samples, not {sample_count}.")
        if sample_count and dataset:
            raise GcmError(f"{flag} needs the model's own data set, so it cannot be combined with --dataset.")
    if judge and not pictures:
        print_stderr("--judge has no effect, because --pictures is 0.")
    recognizer = gcm.load(model, device, precision, accept_rate=accept_rate)
    if dataset:
        _evaluate_outside_data(recognizer, dataset, json, predictions)
        return
    config = recognizer.config
    if not (config.benchmark or expand_path(config.dataset).exists() or predictions or pictures or exact):
        _print_stored_report(recognizer, json)
        return
    own_dataset = recognizer.load_dataset()
    result, scores = report.evaluate_model(recognizer, own_dataset, exact)
    if result.get("test_data_changed"):
        print_stderr(f"{changed_data.CHANGED_TEST_DATA_NOTICE} These results are for the present data.")
    if pictures:
        from gcm.evaluation.image_quality import evaluate_images

        result["pictures"] = evaluate_images(recognizer, own_dataset, pictures, judge)
    print(format_json(result) if json else report_text.format_report(result))
    if predictions:
        write_output(
            predictions,
            report_text.format_scores_csv(recognizer, own_dataset, scores).encode(errors="backslashreplace"),
        )


def _print_stored_report(model: "Recognizer", json: bool) -> None:
    from gcm.evaluation.operating_point import update_report
    from gcm.evaluation.report_text import format_report
    from gcm.evaluation.schema import get_stored_report
    from gcm.evaluation.scores import Scores

    print_stderr(
        f"The data set {model.config.dataset_name} is not on disk, so these results come from the stored test scores. "
        "'gcm relocate' sets its new location."
    )
    result = update_report(get_stored_report(model.manifest), Scores.load(model.directory), model.manifest.thresholds)
    print(format_json(result) if json else format_report(result))


def _evaluate_outside_data(model: "Recognizer", dataset: str, json: bool, predictions: Path | None) -> None:
    from gcm.evaluation.outside_data import build_outside_report, score_outside_data
    from gcm.evaluation.outside_text import format_outside_report
    from gcm.evaluation.report_text import format_predictions_csv

    samples = score_outside_data(model, dataset)
    if messages := samples.skip_messages:
        print_stderr("\n".join(messages[:MAX_PRINTED_SKIP_MESSAGES]))
        print_stderr(f"Skipped {len(messages):,} of the files or rows; --json lists them all.")
    if not model.config.benchmark and expand_path(dataset).resolve() == expand_path(model.config.dataset).resolve():
        print_stderr(f"The model was trained on {dataset}. Omit --dataset to evaluate only its held-out samples.")
    result = build_outside_report(model, dataset, samples)
    print(format_json(result) if json else format_outside_report(result))
    if predictions:
        table = format_predictions_csv(model, samples.scores, model.classes, samples.class_names, samples.file_names)
        write_output(predictions, table.encode(errors="backslashreplace"))
