"""Cached properties that several threads may request at the same time."""

import functools
import threading
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """`functools.cached_property` as Python 3.12 has it, without a lock.

    In Python 3.11, all instances share one lock, so one visitor's slow value would block every other visitor's.
    """

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class locked_cached_property(functools.cached_property[T]):
    """Computes the value once. The lock belongs to the instance, so other instances do not wait for it."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or self.attrname is None:
            return self
        values = vars(instance)
        with values.setdefault(f"{self.attrname}_lock", threading.Lock()):
            if self.attrname not in values:
                values[self.attrname] = self.func(instance)
        return values[self.attrname]
