"""The two recognition tasks."""

from enum import StrEnum


class Task(StrEnum):
    """Both tasks use one pipeline, and differ in whether the unseen classes have attributes."""

    OPEN_SET = "open-set"
    ZERO_SHOT = "zero-shot"

    @classmethod
    def from_class_counts(cls, seen_class_count: int, attribute_vector_count: int) -> "Task":
        return cls.ZERO_SHOT if attribute_vector_count > seen_class_count else cls.OPEN_SET
