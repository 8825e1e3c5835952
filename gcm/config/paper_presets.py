"""The settings of `--preset paper`: the losses, weights and gate of GCM-CF, on this project's smaller networks."""

from typing import Any

from gcm.data.task import Task

# The terms and the renderer that the paper does not have.
DISABLED_EXTENSIONS = dict.fromkeys(("crispness", "perceptual", "swap", "closeness", "renderer_epochs"), 0.0)
# beta and nu, from the paper's appendix.
OPEN_SET_WEIGHTS = {"cifar10": (6.0, 1.0), "cifar+10": (1.0, 20.0), "cifar+50": (1.0, 1.0), "svhn": (1.0, 2.0)}
# beta, nu, rho and the weights of the regressor and the feedback, from the paper's code. The default is CUB's.
ZERO_SHOT_WEIGHTS = {
    "cub": (6.0, 1.0, 10.0, 0.01, 1.0),
    "awa1": (6.0, 1.0, 10.0, 0.1, 0.01),
    "awa2": (6.0, 1.0, 10.0, 0.1, 0.01),
    "sun": (4.0, 1.0, 1.0, 0.01, 0.1),
    "apy": (6.0, 0.0, 10.0, 0.1, 0.01),
}


def get_open_set_settings(dataset: str) -> dict[str, Any]:
    """Returns the settings of the paper's pixel GCM for `dataset`."""
    beta, nu = OPEN_SET_WEIGHTS.get(dataset.removesuffix("-subset"), (1.0, 10.0))
    return DISABLED_EXTENSIONS | {
        "gcm": "pixel",
        "gate": "paper",
        "gcm_width": 32,
        "gcm_batch": 64,
        "z_size": 10,
        "reconstruction": 1.0,
        "beta": beta,
        "nu": nu,
        "rho": 0.0,
        "temperature": 1.0,
        "negatives": 5,
        "inference": 100.0,
    }


def get_zero_shot_settings(dataset: str, task: Task) -> dict[str, Any]:
    """Returns the settings of the paper's feature GCM. Its gate, Eq. 3, applies only to a zero-shot `task`."""
    weights = ZERO_SHOT_WEIGHTS.get(dataset, ZERO_SHOT_WEIGHTS["cub"])
    return (
        DISABLED_EXTENSIONS
        | dict(zip(("beta", "nu", "rho", "regressor", "feedback"), weights, strict=True))
        | {
            "gcm": "feature",
            "generator": "mlp",
            "gate": "eq3" if task is Task.ZERO_SHOT else "counterfactual",
            "gcm_width": 512,
            "gcm_batch": 64,
            "z_size": 16,
            "reconstruction": 280.0,
            "temperature": 10.0,
            "negatives": 30,
            "inference": 0.0,
            "rehearsals": 1,
        }
    )
