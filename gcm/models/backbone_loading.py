"""Loads the vision model and the image processor of a Hugging Face checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from gcm.data.names import format_names
from gcm.errors import GcmError
from gcm.utils.device_errors import is_device_error, summarize_error

PROCESSOR_FILE = "preprocessor_config.json"
TIMM_MODEL_TYPE = "timm_wrapper"
# The features do not depend on these, and checkpoints of classifiers often omit them.
UNUSED_WEIGHT_NAMES = {"pooler", "mask_token", "num_batches_tracked"}

# The model output that holds the features. Of "last_hidden_state", the class token is taken, or else the mean.
FeatureOutput = Literal["image_embeds", "pooler_output", "last_hidden_state"]


@contextmanager
def translate_load_errors(name: str | Path) -> Iterator[None]:
    """Raises a `GcmError` that names the cause of any failure, except one of the device."""
    try:
        yield
    except Exception as error:  # transformers, huggingface_hub and safetensors share no narrower base class.
        if is_device_error(error):
            raise
        raise GcmError(f"The backbone '{name}' could not be opened: {_describe_cause(name, error)}.") from error


def load_model_config(name: str | Path) -> Any:
    """Returns the model's configuration. Raises `ValueError` if the checkpoint is not a usable image model."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type == TIMM_MODEL_TYPE:
        # A run can come from another person, and timm would follow these to another repository or file.
        if ":" in config.architecture or any(
            key.startswith(("checkpoint", "pretrained")) for key in config.model_args or {}
        ):
            raise ValueError("its architecture or model_args refers to another checkpoint")
    elif Path(name).is_dir() and not (Path(name) / PROCESSOR_FILE).is_file():
        raise ValueError(f"the directory has no {PROCESSOR_FILE}")
    return config


def load_vision_model(name: str | Path, config: Any) -> tuple[Any, set[str]]:
    """Returns the float32 model, and the keys of the unused weights that its checkpoint lacks.

    Of a CLIP or SigLIP checkpoint, only the vision tower is loaded.
    """
    import transformers

    model_class: Any = transformers.AutoModel
    if config.model_type == "clip":
        config.vision_config.projection_dim = config.projection_dim  # Checkpoints often set only the outer one.
        model_class = transformers.CLIPVisionModelWithProjection
    elif "CLIPVisionModelWithProjection" in (config.architectures or ()):
        model_class = transformers.CLIPVisionModelWithProjection
    if config.model_type in ("clip", "siglip"):
        config = config.vision_config
    model, loading_info = model_class.from_pretrained(
        name,
        config=config,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    unloaded_keys = {*loading_info["missing_keys"], *(key for key, *_ in loading_info["mismatched_keys"])}
    _check_weights(model, unloaded_keys)
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # ViT-MAE drops random patches even in eval mode.
    return model, unloaded_keys


def select_feature_output(model: Any, output: Any, unloaded_keys: set[str]) -> FeatureOutput:
    """Returns the field of the model's `output` that its own classifier or text tower is trained against."""
    if "image_embeds" in output:
        return "image_embeds"
    # ViT's pooler is a dense layer that its classifier bypasses.
    has_unusable_pooler = hasattr(getattr(model, "pooler", None), "dense") or any(
        "pooler" in key for key in unloaded_keys
    )
    return "pooler_output" if "pooler_output" in output and not has_unusable_pooler else "last_hidden_state"


def _check_weights(model: Any, unloaded_keys: set[str]) -> None:
    """Raises `ValueError` if the features depend on a weight in `unloaded_keys`, and zeroes the other ones.

    Their random values would otherwise give the same backbone a different cache key at each load.
    """
    unused_keys = {key for key in unloaded_keys if UNUSED_WEIGHT_NAMES.intersection(key.split("."))}
    if required_keys := sorted(unloaded_keys - unused_keys):
        raise ValueError(
            f"{len(required_keys)} weights are missing from its checkpoint or have the wrong shape: "
            f"{format_names(required_keys)}"
        )
    for key in unused_keys:
        model.state_dict()[key].zero_()


def _describe_cause(name: str | Path, error: BaseException) -> str:
    path = Path(name)
    if not path.exists() and (path.is_absolute() or str(name).startswith(".")):
        return "the directory does not exist"
    if path.is_dir() and not (path / "config.json").is_file():
        return "the directory has no config.json"
    if isinstance(error, ImportError):  # The lines after the first say what to install, such as timm.
        return " ".join(str(error).split()).rstrip(".")
    # transformers wraps most failures in a general OSError, so the first exception is the informative one.
    while isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return f"its configuration lacks {error}" if isinstance(error, KeyError) else summarize_error(error)
