"""Counterfactual recognition: classifies a sample as seen or unseen by its distance to its counterfactuals."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcm.errors import GcmError

if TYPE_CHECKING:
    from torch import nn

    from gcm.inference.recognizer import Recognizer

__all__ = ["GcmError", "load", "train"]


def load(
    model: str | Path,
    device: str = "auto",
    precision: str = "auto",
    *,
    accept_rate: float | None = None,
    backbone: "nn.Module | None" = None,
) -> "Recognizer":
    """Loads a model by its bundled name, its run name, its run directory or an exported zip.

    `device` is "auto" or a torch device name. `precision` ("auto", "float32" or "bfloat16") applies to the renderer
    only. `accept_rate` replaces the saved thresholds with those that accept this fraction of the validation samples.
    `backbone` is a module of the architecture that the run was trained with; a copy of it gets the stored weights.
    """
    from gcm.inference.recognizer import Recognizer  # Deferred, so that `gcm --help` does not import torch.

    recognizer = Recognizer.load(model, device, precision, backbone)
    if accept_rate is None:
        return recognizer
    from gcm.evaluation.operating_point import apply_accept_rate

    return apply_accept_rate(recognizer, accept_rate)


def train(
    data: Any,
    labels: Any = None,
    thumbnails: Any = None,
    preset: str = "quick",
    backbone: "str | Path | nn.Module | None" = None,
    output_directory: str | Path | None = None,
    *,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> "Recognizer":
    """Trains a model, saves it as a run, and returns it as `load` does.

    Args:
        data: The name of a data set, a path, a batch or a sequence of images or feature vectors, or a torch `Dataset`
            of (image, label) pairs. In-memory data is copied into GCM_HOME, so that the run can be resumed.
        labels: A class name or an integer for each sample of a batch or a sequence.
        thumbnails: An image for each feature vector, which figures and pages show in its place.
        preset: "quick", "full" or "paper".
        backbone: A frozen feature extractor: a Hugging Face name, a directory, or a module that maps floats
            (batch, channels, height, width) in [0, 1] to features or feature maps. The module is not modified.
        output_directory: A new or empty directory for the run. The default is a new directory in GCM_HOME.
        device: "auto" or a torch device name.
        precision: "auto", "float32" or "bfloat16".
        **settings: `Config` fields, which `gcm train --help` lists, such as `unseen=["cat"]` or `seed=1`.
    """
    from gcm.training.launch import train_from_python

    settings |= {"preset": preset, "backbone": backbone}
    return train_from_python(data, labels, thumbnails, output_directory, device, precision, settings)
