"""The `gcm train` command."""

import os
from dataclasses import asdict, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro
from tyro.conf import arg

from gcm.cli.options import DeviceOption, PrecisionOption
from gcm.cli.output import print_stderr
from gcm.config.schema import INTERNAL_SETTINGS, SETTING_HELP, Config
from gcm.errors import GcmError

if TYPE_CHECKING:
    ConfigOverrides = Any
else:
    # Accepts `--mirrors`, `--mirrors True` and `--mirrors False`.
    BOOLEAN_SPEC = tyro.constructors.PrimitiveConstructorSpec(
        nargs="*",
        metavar="[True|False]",
        choices=("True", "False"),
        instance_from_str=lambda values: values[-1:] != ["False"],
        is_instance=lambda value: isinstance(value, bool),
        str_from_instance=lambda value: [str(value)],
    )
    OPTION_TYPES = {bool: Annotated[bool, BOOLEAN_SPEC, tyro.conf.FlagConversionOff]}
    # Every public field of Config becomes a flag. None means that the preset's value applies.
    ConfigOverrides = make_dataclass(
        "ConfigOverrides",
        [
            (
                setting.name,
                Annotated[
                    OPTION_TYPES.get(setting.type, setting.type) | None,
                    arg(help=SETTING_HELP[setting.name], help_behavior_hint=""),
                ],
                field(default=None),
            )
            for setting in fields(Config)
            if setting.name not in INTERNAL_SETTINGS
        ],
        namespace={"__doc__": "A setting that is omitted takes its value from the preset."},
    )


def train(
    settings: Annotated[ConfigOverrides, arg(name="")],
    out: Path | None = None,
    resume: Path | None = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Trains a model and prints its run directory.

    Args:
        out: A new or empty directory for the run. The default is a new directory in GCM_HOME.
        resume: The directory of an unfinished run to continue with its stored settings.
    """
    from gcm import checkpoint
    from gcm.training.run_directory import describe_resume, plan_run

    overrides = {name: value for name, value in asdict(settings).items() if value is not None}
    if resume and (overrides or out):
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in overrides or ["out"])
        raise GcmError(f"--resume uses the run's stored settings and directory, and cannot be combined with {flags}.")
    if resume:
        config = None
        directory = checkpoint.find_run_directory(resume)
    elif "dataset" in overrides:
        config, directory = plan_run(overrides, out)
    else:
        raise GcmError("Name a data set with --dataset, or a run to continue with --resume.")

    from gcm.engine.loop import TrainingInterrupted
    from gcm.evaluation.report_text import format_report
    from gcm.evaluation.schema import get_stored_report
    from gcm.training import run

    try:
        model = (
            run.train_model(config, directory, device, precision, overrides)
            if config
            else run.resume_training(directory, device, precision)
        )
    except (KeyboardInterrupt, TrainingInterrupted):
        print_stderr(describe_resume(directory))
        raise SystemExit(130) from None
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, only the main process prints.
        print_stderr(format_report(get_stored_report(model.manifest)))
        print(model.directory.resolve())  # A relative name could be mistaken for a bundled model.
