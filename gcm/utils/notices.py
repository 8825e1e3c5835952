"""Notices about work that continues differently than requested. They go to stderr unless logging is configured."""

import logging
from functools import cache

logger = logging.getLogger("gcm")


@cache
def warn_once(message: str) -> None:
    """Logs `message` as a warning, unless this process has already done so."""
    logger.warning(message)
