"""Lets a caller interrupt long loops in the layers below it, without a callback parameter in every function."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_raise_if_canceled: ContextVar[Callable[[], None] | None] = ContextVar("raise_if_canceled", default=None)


@contextmanager
def cancellation_scope(raise_if_canceled: Callable[[], None] | None) -> Iterator[None]:
    """Makes `check_cancellation` call `raise_if_canceled`, in this thread and until the block exits."""
    token = _raise_if_canceled.set(raise_if_canceled)
    try:
        yield
    finally:
        _raise_if_canceled.reset(token)


def check_cancellation() -> None:
    """Raises the exception of the enclosing `cancellation_scope` if its work was canceled."""
    if raise_if_canceled := _raise_if_canceled.get():
        raise_if_canceled()


def iterate_cancelable(items: Iterable[T]) -> Iterator[T]:
    """Yields `items`, and calls `check_cancellation` before each."""
    for item in items:
        check_cancellation()
        yield item
