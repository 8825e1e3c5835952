"""Trains the benchmarks' runs. They resume after an interruption, and share their classifiers."""

import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gcm import checkpoint
from gcm.checkpoint.discovery import read_run_id
from gcm.config.schema import Config
from gcm.inference.recognizer import Recognizer
from gcm.training import progress
from gcm.training.run import resume_training
from gcm.training.run_directory import create_run
from gcm.utils.files import read_json, write_json
from gcm.utils.paths import get_home_directory

Recipe = dict[str, Any]

# Increase a number when a change to the code alters what that step produces from the same `Config`.
CODE_REVISIONS = {"classifier": 1, "pixel_gcm": 2, "feature_gcm": 2, "gates": 1}
RECIPE_FILE = "recipe.json"
CLASSIFIER_SETTINGS = (
    *("classifier_epochs", "classifier_widths", "classifier_batch", "probe_logit_scale", "augmentation"),
    *("mirrors", "backbone", "seed"),
)


def build_recipe(config: Config) -> Recipe:
    """Returns everything that determines the result of a run, as JSON values."""
    recipe = {
        "config": asdict(config) | {"dataset": config.dataset_name},
        "code_revisions": {name: CODE_REVISIONS[name] for name in ("classifier", config.gcm_name, "gates")},
    }
    return json.loads(json.dumps(recipe))


def train_or_resume(name: str, config: Config) -> Recognizer:
    """Resumes or starts the run called `name`. A run with another recipe gets the prefix `superseded-` first."""
    directory = get_home_directory() / "benchmarks" / name
    classifier_directory = _get_classifier_directory(config)
    if (directory / RECIPE_FILE).exists() and read_json(directory / RECIPE_FILE) != build_recipe(config):
        directory.rename(directory.with_name(f"superseded-{name}-{read_run_id(directory)}"))
    if not (directory / RECIPE_FILE).exists():
        create_run(directory, config)
        if classifier_directory.exists():
            _copy_classifier(classifier_directory, directory)
        write_json(directory / RECIPE_FILE, build_recipe(config))
    model = resume_training(directory)
    _copy_classifier(directory, classifier_directory)
    return model


def _get_classifier_directory(config: Config) -> Path:
    """Returns the directory that keeps the classifier of every run with the same data and classifier settings."""
    key = (config.data_spec, [getattr(config, name) for name in CLASSIFIER_SETTINGS], CODE_REVISIONS["classifier"])
    return get_home_directory() / "benchmarks" / "classifiers" / hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def _copy_classifier(source: Path, destination: Path) -> None:
    """Copies the classifier's weights and its part of the history, which records its training time."""
    destination.mkdir(parents=True, exist_ok=True)
    for record in progress.read_history(source):
        if record["stage"] == "classifier":
            progress.append_history(destination, record)
    shutil.copy(checkpoint.get_tensor_path(source, "classifier"), destination)
