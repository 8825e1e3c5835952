"""Makes the sessions render one at a time, so that a burst of photos leaves the CPU to the other visitors' pages."""

import heapq
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gcm.evidence import Evidence
from gcm.rendering.interface import CounterfactualRenderer

# A request's deadline is its arrival time plus this delay per image. A single large image thus overtakes a row of
# thumbnails, but only for a bounded time.
DEADLINE_SECONDS_PER_IMAGE = 1.0


class DeadlineLock:
    """A mutex that passes to the waiting thread with the earliest deadline."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._deadlines: list[float] = []  # A heap with one entry per waiting thread.
        self._is_locked = False

    @property
    def waiter_count(self) -> int:
        return len(self._deadlines)

    @contextmanager
    def acquire(self, deadline: float) -> Iterator[None]:
        with self._condition:
            heapq.heappush(self._deadlines, deadline)
            self._condition.wait_for(lambda: not self._is_locked and self._deadlines[0] == deadline)
            heapq.heappop(self._deadlines)
            self._is_locked = True
        try:
            yield
        finally:
            with self._condition:
                self._is_locked = False
                self._condition.notify_all()


_render_lock = DeadlineLock()


@dataclass(frozen=True)
class QueuedRenderer:
    """A `CounterfactualRenderer` that calls `renderer` while it holds the lock that all models share."""

    renderer: CounterfactualRenderer

    def render(self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0) -> np.ndarray:
        image_count = len(evidence) * len(attributes)
        with _render_lock.acquire(time.monotonic() + DEADLINE_SECONDS_PER_IMAGE * image_count):
            return self.renderer.render(evidence, attributes, prior, boldness)
