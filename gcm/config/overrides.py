"""Converts the keyword arguments of `gcm.train` to values of `Config` fields."""

import difflib
import os
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gcm.config.schema import INTERNAL_SETTINGS, Config, format_unseen_classes, validate_setting
from gcm.errors import GcmError

SETTING_FIELDS = {entry.name: entry for entry in fields(Config) if entry.name not in INTERNAL_SETTINGS}


def parse_overrides(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns `settings` with the types of their fields, and without those that are None.

    Raises `GcmError` for an invalid value, or for an unknown name, which it answers with the closest one.
    """
    for name in settings.keys() - SETTING_FIELDS.keys():
        (closest_name,) = difflib.get_close_matches(name, [*SETTING_FIELDS, "output_directory", "device"], 1, 0)
        raise GcmError(f"There is no setting '{name}'; the closest is '{closest_name}'.")
    return {name: _parse_value(name, value) for name, value in settings.items() if value is not None}


def _parse_value(name: str, value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if name == "unseen" and not isinstance(value, str):
        value = format_unseen_classes([str(item) for item in (value if isinstance(value, Iterable) else [value])])
    setting_type: Any = SETTING_FIELDS[name].type
    try:
        value = TypeAdapter(setting_type).validate_python(value)
    except ValidationError as error:
        raise GcmError(f"Invalid setting {name} = {value!r:.80}: {error.errors()[0]['msg']}.") from error
    validate_setting(SETTING_FIELDS[name], value)
    return value
