"""Applies tables of stored names that differ between two consecutive formats."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Table = dict[str, str]  # From the old name to the new name.


@dataclass(frozen=True)
class Renames:
    """A table of keys is selected by the file's old stem, in whichever subdirectory of the run the file is."""

    # The paths of safetensors files, relative to the run.
    files: Table
    # By stem, or "*" for every file: one or more whole dot-separated segments, at any position in a tensor's key.
    tensor_keys: dict[str, Table]
    # By stem: object keys, at any depth.
    json_keys: dict[str, Table]

    def rename_file(self, name: str) -> str:
        return self.files.get(name, name)

    def restore_file_name(self, name: str) -> str:
        return {new: old for old, new in self.files.items()}.get(name, name)

    def rename_arrays(self, stem: str, arrays: Arrays) -> Arrays:
        table = self.tensor_keys["*"] | self.tensor_keys.get(stem, {})
        alternatives = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![^.])(?:{alternatives})(?![^.])")
        return {pattern.sub(lambda match: table[match[0]], key): array for key, array in arrays.items()}

    def rename_document(self, stem: str, content: Any) -> Any:
        if isinstance(content, dict):
            table = self.json_keys.get(stem, {})
            return {table.get(key, key): self.rename_document(stem, value) for key, value in content.items()}
        if isinstance(content, list):
            return [self.rename_document(stem, value) for value in content]
        return content
