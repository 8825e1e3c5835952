"""Attributes the gate's score, the distance to the nearest counterfactual, to the regions of an image.

Occlusion needs no gradient, so it evaluates the same code as `Recognizer.predict`: each occluded image gets its own z
and its own counterfactuals, whatever the run's GCM, backbone and gate are. benchmarks/deletion.py checks the maps.
"""

import numpy as np
import torch
from torch import Tensor

from gcm.analysis.masking import fill_with_median
from gcm.data.dataset import compute_content_hashes
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer
from gcm.utils.devices import translate_oom_errors
from gcm.utils.tensors import to_model_input, to_uint8_images
from gcm.utils.torch_state import full_precision

# The side of the occlusion window, as a fraction of the image's. The stride is half of it.
WINDOW_FRACTION = 1 / 5  # Selected on training images of unseen classes. It gives about 100 windows.
BACKBONE_WINDOW_FRACTION = 1 / 3  # About 25 windows, because each costs a forward pass of the backbone.
WINDOWS_PER_BATCH = 128


@full_precision()
def compute_gate_scores(model: Recognizer, inputs: np.ndarray) -> np.ndarray:
    """Returns `Prediction.score` (samples,) for the preprocessed `inputs`, without the outlier test of photos.

    That test is the default gate's only state. It would respond to the occlusion itself, which is a flat patch.
    """
    state = {} if model.config.gate == "counterfactual" else model.gate_states[model.config.gate]
    # A window over a plain background changes nothing, so many occluded digits are duplicates.
    _, first_indices, inverse = np.unique(compute_content_hashes(inputs), return_index=True, return_inverse=True)
    chunks = model.compute_outputs(inputs[first_indices]).iter_chunks()
    return torch.cat([model.gate.score(chunk, state) for chunk in chunks]).cpu().numpy()[inverse]


@translate_oom_errors()
def compute_gate_saliency(model: Recognizer, inputs: np.ndarray) -> np.ndarray:
    """Returns the signed maps (images, height, width) of the preprocessed uint8 `inputs`.

    A pixel's value is the mean decrease in the gate's score over the windows that contain it, when one window at a
    time takes the image's median color. A positive value is evidence for unseen, and a negative one for seen.
    """
    from captum.attr import Occlusion

    if inputs.ndim != 4:
        raise GcmError(f"inputs must be images (images, height, width, channels), but has shape {inputs.shape}.")

    def score_images(images: Tensor) -> Tensor:
        return torch.from_numpy(compute_gate_scores(model, to_uint8_images(images)))

    _, height, _, channel_count = inputs.shape
    window_fraction = BACKBONE_WINDOW_FRACTION if model.networks.backbone else WINDOW_FRACTION
    window_size = max(round(height * window_fraction), 2)
    window_shape = (channel_count, window_size, window_size)
    strides = (channel_count, window_size // 2, window_size // 2)
    maps = [
        Occlusion(score_images).attribute(
            image, window_shape, strides, fill_with_median(image), perturbations_per_eval=WINDOWS_PER_BATCH
        )
        for image in to_model_input(torch.tensor(inputs)).split(1)
    ]
    return torch.cat(maps)[:, 0].numpy()
