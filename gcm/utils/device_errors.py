"""Classifies torch's errors by their messages, because most are a plain `RuntimeError`. Does not import torch."""

import re

OUT_OF_MEMORY_PATTERN = re.compile(
    r"out of memory|allocate memory|not enough memory|ALLOC_FAILED|bad[_ ]alloc", flags=re.IGNORECASE
)
ACCELERATOR_PATTERN = re.compile(r"\b(CUDA|cuDNN|CUBLAS|CUDNN|HIP|MPS)(\b|_)")


def is_out_of_memory_error(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or _matches(OUT_OF_MEMORY_PATTERN, error)


def is_device_error(error: BaseException) -> bool:
    """Returns whether `error` comes from the device or its memory, and not from the data."""
    return is_out_of_memory_error(error) or _matches(ACCELERATOR_PATTERN, error)


def summarize_error(error: BaseException) -> str:
    """Returns the first line of the message of `error`, without its final period."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _matches(pattern: re.Pattern[str], error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and pattern.search(str(error)) is not None
