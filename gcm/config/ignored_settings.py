"""Finds the settings that have no effect on a run."""

from collections.abc import Collection

from gcm.config.schema import Config
from gcm.data.task import Task


def describe_ignored_settings(config: Config, names: Collection[str], task: Task, has_holdout_folds: bool) -> list[str]:
    """Returns a sentence for each of the `Config` fields `names` that the run does not use."""
    is_zero_shot = task is Task.ZERO_SHOT
    has_pixel_baselines = config.gates == "all" and config.learns_features and not is_zero_shot
    # Each rule is (whether it applies, the reason, the settings that are then ignored).
    rules = [
        (config.benchmark and config.unseen, "--unseen selects the unseen classes", ["split"]),
        (config.kind == "features", "the data holds features", ["picture_size"]),
        (config.benchmark, "a named data set keeps its own image size", ["picture_size"]),
        (
            not config.learns_features,
            "the features are precomputed or come from a backbone",
            ["mirrors", "classifier_widths", "augmentation"],
        ),
        (config.learns_features, "the classifier is trained on images", ["probe_logit_scale"]),
        (
            config.gates == "all" and not is_zero_shot and not config.learns_features,
            "the open-set baselines need a classifier that is trained on images",
            ["gates"],
        ),
        (config.gcm == "feature", "the run uses --gcm feature", ["inference", "perceptual"]),
        (
            config.gcm == "pixel",
            "the run uses --gcm pixel",
            ["generator", "class_kernel_sharpness", "regressor", "feedback"],
        ),
        (config.generator == "mlp", "the run uses --generator mlp", ["class_kernel_sharpness"]),
        (not config.nu, "--nu is 0", ["temperature", "negatives"]),
        (not is_zero_shot, "the run is not zero-shot", ["rehearsals", "unseen_expert", "top_k", "exact_samples"]),
        (not has_holdout_folds, "there are too few seen classes to hold any out", ["rehearsals"]),
        (
            not config.renderer_epochs,
            "--renderer-epochs is 0",
            ["distillation_epochs", "renderer_batch", "renderer_widths"],
        ),
        (
            not has_pixel_baselines,
            "only --gates all on open-set images trains the baselines' pixel networks",
            ["rival_epochs", "baseline_width", "baseline_z_size"],
        ),
    ]
    # In reverse order, so that the first rule that applies to a setting gives its reason.
    reasons = {name: reason for applies, reason, ignored_names in reversed(rules) if applies for name in ignored_names}
    return [f"--{name.replace('_', '-')} has no effect, because {reasons[name]}." for name in names if name in reasons]
