import errno
import os
import shlex
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from gcm import checkpoint
from gcm.cli import main
from gcm.config.presets import build_config
from gcm.data.loading import load_dataset
from gcm.errors import GcmError
from gcm.training import run
from gcm.training.validation import validate_config, validate_dataset
from tests.helpers import write_image_npz, write_xlsa17


@pytest.fixture(autouse=True)
def user_files(tmp_path, monkeypatch):
    """Changes to a directory with small data sets, and replaces training by an interruption."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "resume_training", Mock(side_effect=KeyboardInterrupt))
    write_image_npz("images.npz", class_count=3)
    write_xlsa17(Path("birds"))
    np.savez("scalars.npz", x=np.arange(30.0)[:, None], y=np.arange(30) % 3)
    np.savez("features.npz", x=np.arange(60.0).reshape(30, 2), y=np.arange(30) % 3)
    Path("table.csv").write_text("class,a,b\n0,0,1\n1,1,0\n2,1,1\n")


def run_train_command(arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["train", "--out", "run", "--dataset", *shlex.split(arguments)])
    return exit_info.value.code


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("images.npz --attributes table.csv --preset paper", "needs an unseen class"),
        ("mnist --gcm feature --renderer-epochs 1", "that of mnist is 28"),
        ("cifar10 --classifier-widths 32", "classifier_widths must have at least two values"),
        ("digits --gcm-epochs 1e308", "gcm_epochs must be at most"),
        ("digits --nu 1e39", "nu must be at most"),
        (f"digits --z-size {10**400}", "z_size must be at most"),
        ("digits --classifier-widths 24 100000", "classifier_widths must be at most"),
        ("birds --exact-samples 1", "exact_samples must be 0 or at least 2"),
        ("scalars.npz", "at least 2 dimensions"),
        ("digits --unseen 0,1,2,3,4,5,6,7,8,9", "at least two seen classes"),
        ("images.npz --unseen '1\n2'", "at least two seen classes"),
        ("~pictures/cats", "'~pictures/cats'"),
        ("images.npz --attributes ~pictures/table.csv", "table.csv cannot be opened"),
    ],
    ids=lambda value: value[:50],
)
def test_train_command_refuses_before_creating_the_run(capsys, arguments, expected):
    assert run_train_command(arguments) == 1
    assert expected in capsys.readouterr().err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"unseen": "0,1,2"}, "at least two seen classes"),
        ({"attributes": "missing.csv"}, "missing.csv cannot be opened"),
        ({"attributes": "table.csv", "preset": "paper"}, "needs an unseen class"),
    ],
)
def test_validate_config_checks_the_settings_of_the_train_form(settings, expected):
    validate_config(build_config("images.npz", "paper", attributes="table.csv", unseen="2"))
    with pytest.raises(GcmError, match=expected):
        validate_config(build_config("images.npz", **settings))


def test_validate_dataset_requires_two_samples_per_process():
    config = build_config("features.npz", gcm_batch=4)
    validate_dataset(config, load_dataset(config.data_spec), process_count=2)
    with pytest.raises(GcmError, match="gcm_batch must be at least 6, not 4"):
        validate_dataset(config, load_dataset(config.data_spec), process_count=3)


def test_load_config_accepts_settings_that_validate_config_refuses():
    config = build_config("birds", exact_samples=1, top_k=10**7)
    checkpoint.save_config(Path("run"), config)
    assert checkpoint.load_config(Path("run")) == config


def test_train_command_refuses_an_unwritable_directory(capsys, monkeypatch):
    monkeypatch.setattr(Path, "write_text", Mock(side_effect=OSError(errno.EROFS, os.strerror(errno.EROFS))))
    assert run_train_command("digits") == 1
    assert f"run cannot be written ({os.strerror(errno.EROFS)}); name another with --out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("digits --picture-size 32 --perceptual 1 --beta 2", "--picture-size"),
        ("digits --unseen 1 --split 2 --generator mlp --regressor 1", "--split --generator --regressor"),
        ("digits --nu 0 --negatives 3 --top-k 2 --rival-epochs 1", "--negatives --top-k --rival-epochs"),
        ("digits --gates all --rival-epochs 1 --temperature 2", ""),
        ("images.npz --picture-size 16 --perceptual 1 --probe-logit-scale 2", "--probe-logit-scale --perceptual"),
        ("images.npz --preset quick --renderer-batch 8 --mirrors True", "--renderer-batch"),
        ("images.npz --attributes table.csv --unseen 2 --rehearsals 2 --top-k 2", "--rehearsals"),
        ("features.npz --gates all --augmentation shift --mirrors True", "--mirrors --gates --augmentation"),
        ("birds --gates all --rehearsals 2 --exact-samples 5", ""),
    ],
)
def test_train_command_names_each_ignored_option(caplog, arguments, expected):
    assert run_train_command(arguments) == 130
    assert [message.split()[0] for message in caplog.messages if "has no effect" in message] == expected.split()


@pytest.mark.parametrize(
    ("option", "expected"), [("--mirrors", True), ("--mirrors True", True), ("--mirrors False", False)]
)
def test_train_command_parses_a_boolean_setting(option, expected):
    assert run_train_command(f"digits {option} --seed 1") == 130
    assert checkpoint.load_config(Path("run")).mirrors is expected


def test_evaluate_command_names_an_ignored_judge(capsys):
    with pytest.raises(SystemExit):
        main(["evaluate", "missing-run", "--judge", "organization/model"])
    assert "--judge has no effect" in capsys.readouterr().err
