"""Protects the caller's random generators from user code that the library calls."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gcm.utils.torch_state import preserve_random_state


@contextmanager
def preserve_all_random_states(device: torch.device) -> Iterator[None]:
    """Restores the global generators of Python, NumPy and torch when the block exits."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with preserve_random_state(device):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
