"""The one directory walker, so that training and prediction see the same files."""

import heapq
import os
from dataclasses import dataclass, field
from pathlib import Path

from gcm.data.names import is_hidden

Components = tuple[str, ...]  # A path relative to the root of a tree.


@dataclass
class FileTree:
    files: list[Components] = field(default_factory=list)  # Sorted.
    skip_reasons: dict[Components, str] = field(default_factory=dict)  # Each reason continues "<path> ...".
    unreadable_directories: list[Components] = field(default_factory=list)  # These also have a skip reason.


def walk_directory(root: Path) -> FileTree:
    """Lists the regular, non-hidden files under `root`.

    Symbolic links are followed, except to an ancestor. Each directory is listed once, under the path with the fewest
    links and then the fewest components, so that links between class directories cannot put a file in two classes.
    """
    tree = FileTree()
    visited_paths: dict[object, Components] = {}
    pending: list[tuple[int, int, Components]] = [(0, 0, ())]  # A heap of (link count, depth, path).
    while pending:
        link_count, depth, components = heapq.heappop(pending)
        directory = os.path.join(root, *components)
        try:
            first_path = visited_paths.setdefault(_get_identity(directory), components)
            if first_path != components:
                tree.skip_reasons[components] = f"is the same directory as {'/'.join(first_path)}"
                continue
            entries = [entry for entry in os.scandir(directory) if not is_hidden(entry.name)]
        except OSError as error:
            tree.skip_reasons[components] = f"cannot be opened: {error.strerror}"
            tree.unreadable_directories.append(components)
            continue
        for entry in entries:
            path = (*components, entry.name)
            if os.path.isfile(entry):
                tree.files.append(path)
            elif not os.path.isdir(entry):
                tree.skip_reasons[path] = "is a broken link" if not os.path.exists(entry) else "is not a regular file"
            elif not entry.is_symlink():
                heapq.heappush(pending, (link_count, depth + 1, path))
            elif not _links_to_ancestor(Path(entry), root):
                heapq.heappush(pending, (link_count + 1, depth + 1, path))
    tree.files.sort()
    return tree


def _get_identity(directory: str) -> object:
    """Some file systems report no inode numbers."""
    status = os.stat(directory)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(directory)


def _links_to_ancestor(link: Path, root: Path) -> bool:
    target = link.resolve()
    return any(directory.resolve().is_relative_to(target) for directory in (link.parent, root))
