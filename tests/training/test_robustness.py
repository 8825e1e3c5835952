"""Training survives kills and a full disk, and runs in two processes."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gcm.engine import loop
from gcm.training.run import resume_training, train_model
from gcm.training.run_directory import create_run
from gcm.utils.tensors import load_tensors
from tests.helpers import build_tiny_digits_config

pytestmark = pytest.mark.slow

# Exits without cleanup halfway through writing the n-th file whose name has the given suffix.
KILL_DURING_SAVE_SCRIPT = """
import itertools, os, pathlib, sys
from gcm.engine import loop
from gcm.training import run
loop.REPORT_INTERVAL_SECONDS = loop.SAVE_INTERVAL_SECONDS = 0
_, run_directory, suffix, count = sys.argv
write_indices = itertools.count(1)
write_bytes = pathlib.Path.write_bytes
def write_or_exit(path, content):
    if path.name.endswith(suffix) and next(write_indices) == int(count):
        write_bytes(path, content[: len(content) // 2])
        os._exit(9)
    write_bytes(path, content)
pathlib.Path.write_bytes = write_or_exit
run.resume_training(pathlib.Path(run_directory), "cpu")
"""
SAVE_RANK_WEIGHTS_SCRIPT = """
import pathlib, sys
from gcm.utils.tensors import save_tensors
from gcm.engine import distributed
from gcm.training import run
output_directory = pathlib.Path(sys.argv[1])
train_stage = run.train_stage
def train_and_save(stage, *arguments):
    train_stage(stage, *arguments)
    save_tensors(output_directory / f"{stage.name}-{distributed.get_rank()}", dict(stage.network.named_parameters()))
run.train_stage = train_and_save
from gcm.cli import main
main("train --dataset digits --preset quick --classifier-epochs 3 --gcm-epochs 1 --device cpu --out".split()
     + [str(output_directory / "run")])
"""


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return train_model(
        build_tiny_digits_config(classifier_epochs=1, gcm_epochs=1), tmp_path_factory.mktemp("reference_run"), "cpu"
    )


def assert_same_run(model, other):
    torch.testing.assert_close(model.networks.state_dict(), other.networks.state_dict(), rtol=0, atol=0)
    assert model.manifest == other.manifest


def test_resume_training_after_kills_during_saves_gives_the_same_weights(reference_run, tmp_path):
    create_run(tmp_path, reference_run.config)
    for suffix, count in (("classifier.safetensors", 5), ("pixel_gcm.safetensors", 4), ("gates.safetensors", 1)):
        assert (
            subprocess.run([sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, tmp_path, suffix, str(count)]).returncode
            == 9
        )
    assert_same_run(resume_training(tmp_path, "cpu"), reference_run)
    assert not list(tmp_path.rglob(".*"))


def test_train_model_keeps_the_last_state_when_the_disk_is_full(reference_run, tmp_path, monkeypatch):
    written = []
    write_bytes = Path.write_bytes

    def write_until_full(path, content):
        written.append(path)
        write_bytes(path, content[: None if len(written) < 4 else 100])
        if len(written) >= 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(loop, "REPORT_INTERVAL_SECONDS", 0)
        patch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(OSError, match="No space"):
            train_model(reference_run.config, tmp_path, "cpu")
    assert load_tensors(tmp_path / "training" / "classifier.safetensors")["step"] == 3
    assert_same_run(resume_training(tmp_path, "cpu"), reference_run)


def test_train_model_in_two_processes_gives_equal_weights_and_one_checkpoint(tmp_path):
    (tmp_path / "script.py").write_text(SAVE_RANK_WEIGHTS_SCRIPT)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    result = subprocess.run([*launcher, "--nproc-per-node=2", tmp_path / "script.py", tmp_path], stdout=subprocess.PIPE)
    assert result.stdout.decode().splitlines() == [str(tmp_path / "run")]
    for name in ("classifier", "pixel_gcm"):
        torch.testing.assert_close(*(load_tensors(tmp_path / f"{name}-{rank}") for rank in (0, 1)), rtol=0, atol=0)
    assert resume_training(tmp_path / "run", "cpu").manifest.report["metrics"]["closed_set_accuracy"] > 0.8
