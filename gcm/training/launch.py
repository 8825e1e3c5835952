"""Implements `gcm.train`, which turns its data into a path, and then does what `gcm train` does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from gcm.config.overrides import parse_overrides
from gcm.engine.loop import TrainingInterrupted
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer
from gcm.training import python_data
from gcm.training.run import train_model
from gcm.training.run_directory import check_directory_available, delete_unused_stored_data, describe_resume, plan_run
from gcm.utils.devices import resolve_device, translate_oom_errors
from gcm.utils.paths import expand_path
from gcm.utils.random_state import preserve_all_random_states


@translate_oom_errors()
def train_from_python(
    data: Any,
    labels: Any,
    thumbnails: Any,
    output_directory: str | Path | None,
    device: str,
    precision: str,
    settings: dict[str, Any],
) -> Recognizer:
    """Takes the arguments of `gcm.train`. `settings` includes `preset` and `backbone`."""
    if "dataset" in settings:
        raise GcmError("dataset is not a setting of gcm.train; pass it as data, the first argument.")
    module = settings.pop("backbone") if isinstance(settings["backbone"], nn.Module) else None
    overrides = parse_overrides(settings)
    directory = None if output_directory is None else expand_path(output_directory)
    if directory:
        check_directory_available(directory)  # Before the data is read, which can take minutes.
    if isinstance(data, str | os.PathLike) and (labels is not None or thumbnails is not None):
        raise GcmError(f"data is a name or a path ('{data}'), so it takes neither labels nor thumbnails.")
    if module is not None and thumbnails is not None:
        raise GcmError("thumbnails is for feature vectors; with a backbone, the images are the thumbnails.")

    torch_device = resolve_device(device)
    backbone = None
    with preserve_all_random_states(torch_device):  # A data set's transform or a module may draw random numbers.
        if module is not None:
            overrides, backbone = python_data.store_module_features(data, labels, module, overrides, torch_device)
        elif isinstance(data, str | os.PathLike):
            overrides["dataset"] = python_data.to_dataset_setting(data)
        else:
            overrides["dataset"] = str(python_data.store_data(data, labels, thumbnails, overrides))

    with _delete_data_unless_used(overrides["dataset"]):
        config, directory = plan_run(overrides, directory)
        try:
            model = train_model(config, directory, device, precision, overrides, backbone.save if backbone else None)
        except (KeyboardInterrupt, TrainingInterrupted) as error:
            if directory.exists():
                error.add_note(describe_resume(directory))
            raise
    model.module_backbone = backbone
    return model


@contextmanager
def _delete_data_unless_used(dataset: str) -> Iterator[None]:
    """A call that is refused before it creates its run must not leave a copy of the user's data behind."""
    try:
        yield
    except BaseException:
        delete_unused_stored_data(dataset)
        raise
