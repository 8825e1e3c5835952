"""The exceptions whose messages are shown to users."""


class GcmError(Exception):
    """Raised for invalid input or a missing resource. The message names the cause."""


class MissingDataError(GcmError):
    """Raised when a downloadable data set is not on disk and its download fails."""


class DigitNotFoundError(GcmError):
    """Raised when a digit model is given an image that contains no strokes."""
