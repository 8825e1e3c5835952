"""The `gcm` command. Each subcommand has a module of its name."""

import io
import sys
from collections.abc import Callable

import tyro

from gcm.cli import app, calibrate, download, evaluate, explain, export, predict, relocate, train
from gcm.cli.output import print_stderr
from gcm.errors import GcmError

COMMANDS: tuple[Callable[..., None], ...] = (
    app.app,
    download.download,
    train.train,
    calibrate.calibrate,
    evaluate.evaluate,
    predict.predict,
    explain.explain,
    export.export,
    relocate.relocate,
)


def main(arguments: list[str] | None = None) -> None:
    """Runs the command in `arguments` (by default `sys.argv`). Exits with 1 on an error and 130 on an interrupt."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Windows defaults to a code page.
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in COMMANDS},
            prog="gcm",
            description="Counterfactual recognition: what would this image be as another class, and is it known?",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except GcmError as error:
        print_stderr(str(error))
        raise SystemExit(1) from None
    except BrokenPipeError:  # The consumer of stdout, such as `head`, has exited.
        raise SystemExit(1) from None
    except OSError as error:
        print_stderr(f"{error.filename or 'A file'} could not be used: {error.strerror or error}.")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
