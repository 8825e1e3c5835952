"""Converts format 1, which release d0d655b wrote, to format 2. No other module knows its content.

The values here are those of that release, and must not follow the defaults of the current code. Everything except
`RENAMES`, which is applied last, uses the names of format 1.
"""

from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gcm.checkpoint.migrations.renames import Arrays, Renames

_LADDER_KEYS = {
    "up_low": "low_encoder",
    "up_top": "top_encoder",
    "down_top": "top_decoder",
    "down_low": "low_decoder",
    "centre.1": "class_prior_mean.1",
}
RENAMES = Renames(
    files={"maps/points.safetensors": "maps/embeddings.safetensors"},
    tensor_keys={
        "*": {"centre": "center", "length": "mean_norm", "space": "feature_transform"},
        "classifier": {
            "whiten": "whitening",
            "widen": "conv1",
            "widen_norm": "norm1",
            "refine": "conv2",
            "refine_norm": "norm2",
        },
        "pixel_gcm": _LADDER_KEYS,
        "cgdl": _LADDER_KEYS,
        "feature_gcm": {"class_part": "class_mean_regressor"},
        "guide": {"widen": "transitions", "refine": "residual_blocks"},
        "renderer": {
            "first": "conv1",
            "second": "conv2",
            "narrow": "downsample",
            "widen": "upsample",
            "bottom": "bottleneck",
        },
        "shortcut": {"to_point": "to_embedding"},
        "gune": {"epochs": "epoch_count"},
        "gune_pretrained": {"epochs": "epoch_count"},
        "test_scores": {"keys": "content_hashes", "truth": "labels"},
        "exemplars": {"keys": "content_hashes", "pictures": "images", "points": "embeddings"},
        "points": {"rows": "sample_indices", "steps": "quantized"},
    },
    json_keys={
        "model": {
            "preparation": "preprocessor",
            "rejection_share": "rejection_rate",
            "rehearsals": "holdout_fold_count",
        },
        "progress": {"steps": "step_count", "seconds_left": "remaining_seconds", "rehearsal": "holdout_fold"},
    },
)

# Format 1 allowed `config.json` to omit any of these settings.
DEFAULT_SETTINGS = {
    "dataset": "mnist",
    "split": 1,
    "unseen": "",
    "attributes": "",
    "backbone": "",
    "kind": "digits",
    "picture_size": 32,
    "mirrors": False,
    "preset": "full",
    "gates": "default",
    "seed": 0,
    "classifier_epochs": 6.0,
    "classifier_widths": [24, 48, 96],
    "classifier_batch": 128,
    "augmentation": "warp",
    "gcm": "pixel",
    "gate": "counterfactual",
    "power": 0.6,
    "surplus": 1.0,
    "generator": "mlp",
    "gcm_epochs": 5.0,
    "gcm_width": 32,
    "gcm_batch": 64,
    "z_size": 12,
    "reconstruction": 1.0,
    "beta": 3.5,
    "nu": 5.0,
    "rho": 0.0,
    "temperature": 1.0,
    "negatives": 1,
    "inference": 2.0,
    "crispness": 1.0,
    "perceptual": 60.0,
    "swap": 10.0,
    "closeness": 0.12,
    "regressor": 0.0,
    "feedback": 0.0,
    "rehearsals": 1,
    "shortcut_pictures": 0,
    "top_k": 1,
    "exact_samples": 0,
    "renderer_epochs": 0.0,
    "renderer_widths": [96, 128, 192],
    "rival_epochs": 2.0,
}
# Settings that format 2 adds. In format 1, they were constants in the code.
ADDED_SETTINGS = {
    "max_z_norm_ratio": 1.3,
    "probe_logit_scale": 10.0,
    "class_kernel_sharpness": 3.0,
    "baseline_width": 32,
    "baseline_z_size": 10,
    "renderer_batch": 96,
    "distillation_epochs": 0.0,
    "unseen_expert": "nearest",
    "preprocessing_version": 1,
}
# Entries that format 2 adds to the fitted state of each gate.
ADDED_GATE_STATE: dict[str, Arrays] = {
    "eq3": {"logit_scale": np.array(10.0, np.float32)},
    "neighbours": {"neighbor_rank": np.array(5, np.int64)},
    "openmax": {"revised_class_count": np.array(3, np.int64)},
    "prior_classifier": {"bias_input": np.array(0.1, np.float32)},
    "stacking": {"bias_input": np.array(0.1, np.float32)},
}


def migrate_document(name: str, content: Any, config_document: dict[str, Any]) -> Any:
    """Converts the JSON `content` of the file `name`. `config_document` is the run's format 1 `config.json`."""
    settings = DEFAULT_SETTINGS | ADDED_SETTINGS | config_document["config"]
    if name == "config.json":
        content = {"format_version": 2, "config": settings}
    elif name == "model.json":
        is_zero_shot = len(content["attributes"]) > len(content["classes"])
        content = {"components": _list_components(settings, is_zero_shot), "report": {}} | content
        del content["attributes"]  # See `extract_files`.
    return RENAMES.rename_document(PurePosixPath(name).stem, content)


def migrate_arrays(name: str, arrays: Arrays) -> Arrays:
    """Converts the content of the safetensors file that format 1 stores as `name`."""
    if name == "gates.safetensors":
        arrays = _add_gate_constants(arrays)
    elif name == "renderer.safetensors":
        arrays = _trim_renderer(arrays, prefix="")
    elif name == "training/renderer.safetensors":
        arrays = _trim_renderer(arrays, prefix="network.")
    return RENAMES.rename_arrays(PurePosixPath(name).stem, arrays)


def extract_files(manifest_document: dict[str, Any]) -> dict[str, Arrays]:
    """Returns the safetensors files, by name, that hold what format 1 stored in `model.json`."""
    return {"attributes.safetensors": {"attributes": np.array(manifest_document["attributes"], np.float32)}}


def _list_components(settings: dict[str, Any], is_zero_shot: bool) -> list[str]:
    names = ["classifier", f"{settings['gcm']}_gcm"]
    if settings["renderer_epochs"]:
        names += ["renderer"] if is_zero_shot else ["guide", "renderer"]
    if settings["shortcut_pictures"]:
        names.append("shortcut")
    if settings["gates"] == "all" and is_zero_shot:
        names += ["gune", "gune_pretrained"]
    elif settings["gates"] == "all" and settings["kind"] != "features" and not settings["backbone"]:
        names += [name for name in ("pixel_gcm", "cgdl") if name not in names]
    return names


def _add_gate_constants(arrays: Arrays) -> Arrays:
    gates = {key.partition(".")[0] for key in arrays}
    added = {f"{gate}.{key}": value for gate in gates for key, value in ADDED_GATE_STATE.get(gate, {}).items()}
    return added | arrays


def _trim_renderer(arrays: Arrays, prefix: str) -> Arrays:
    """Drops the `looks` buffers, and the input channels of the stem that received the surroundings.

    Adam's moments are stored by parameter index; those of the stem are the only other arrays of its shape.
    """
    stem_shape = arrays[f"{prefix}velocity.stem.weight"].shape
    channel_count = len(arrays[f"{prefix}velocity.out.bias"]) // 4
    return {
        key: array[:, :channel_count].copy() if array.shape == stem_shape else array
        for key, array in arrays.items()
        if not key.startswith(f"{prefix}looks.")
    }
