"""Finds the image that a cell of a label table refers to."""

from collections import defaultdict
from collections.abc import Mapping

from gcm.data.file_tree import Components
from gcm.data.names import normalize_name
from gcm.data.readers.delimited_text import normalize_integer
from gcm.data.readers.split_names import find_path_split
from gcm.errors import GcmError


class ImageFinder:
    """Matches a path, a file name, or a file name without its extension, in any letter case."""

    def __init__(self, splits_by_path: Mapping[Components, str]) -> None:
        self._splits_by_path = splits_by_path
        directories = {path[:-1] for path in splits_by_path}
        self._wrapper_names = {names[0] for names in zip(*directories, strict=False) if len(set(names)) == 1}
        self._paths_by_name: dict[str, list[Components]] = defaultdict(list)
        for path in splits_by_path:
            name = _to_components(path[-1])[-1]
            for key in (name, name.rpartition(".")[0]):
                self._paths_by_name[key].append(path)

    def has_image(self, reference: str) -> bool:
        return self._parse_reference(reference)[-1] in self._paths_by_name

    def find_image(self, reference: str, table_path: Components) -> Components:
        """Returns the image that `reference` names in the table at `table_path`, or () if there is none.

        Among images with the same name, it prefers those in the directories of `reference`, then those beside or
        below the table, and then those in the table's split. Raises `GcmError` if several remain.
        """
        *directories, name = self._parse_reference(reference)
        table_split = self._find_split(table_path) or "train"

        def rank_path(path: Components) -> tuple[int, bool, bool]:
            pairs = zip(reversed(directories), reversed(_to_components("/".join(path[:-1]))), strict=False)
            is_below_table = path[: len(table_path) - 1] == table_path[:-1]
            match_count = sum(expected == actual for expected, actual in pairs)
            return match_count, is_below_table, self._splits_by_path[path] == table_split

        paths = self._paths_by_name.get(name, [])
        # A table in one split directory does not describe the images of another, even if its own image is missing.
        if directory_split := self._find_split((*table_path[:-1], *directories)):
            paths = [path for path in paths if self._find_split(path[:-1]) in (None, directory_split)]
        if len(paths) > 1:
            paths = sorted(sorted(paths), key=rank_path, reverse=True)
            if rank_path(paths[0]) == rank_path(paths[1]):
                raise GcmError(
                    f"{'/'.join(table_path)}: '{reference}' may be {'/'.join(paths[0])} or {'/'.join(paths[1])}; "
                    "write the path relative to the table."
                )
        return paths[0] if paths else ()

    def _parse_reference(self, reference: str) -> list[str]:
        """Returns the path components of `reference`, which may be a numeric id that was saved as a float."""
        return _to_components(reference if reference in self._paths_by_name else normalize_integer(reference))

    def _find_split(self, components: Components) -> str | None:
        """A directory that contains every image, such as a zip's `my_test_data`, does not name a split."""
        return find_path_split(name for name in components if name not in self._wrapper_names)


def _to_components(path: str) -> list[str]:
    return normalize_name(path).casefold().replace("\\", "/").split("/")
