"""Stores the edited entries of a vector in a URL parameter, as `index:value` pairs separated by commas."""

from collections.abc import Mapping, Sequence

from view_state import read_parameter, update_view


def read_vector_edits(name: str, minimums: Sequence[float], maximums: Sequence[float]) -> dict[int, float]:
    """Returns the edits of parameter `name` by index. An index or a value that is out of range resets all of them."""

    def parse_edits(text: str) -> dict[int, float]:
        edits = {int(index): float(value) for index, value in (pair.split(":") for pair in text.split(","))}
        for index, value in edits.items():
            if not (0 <= index < len(minimums) and minimums[index] <= value <= maximums[index]):
                raise ValueError(f"The entry {index}:{value} of '{name}' is out of range.")
        return edits

    return read_parameter(name, {}, parse_edits)


def write_vector_edits(name: str, edits: Mapping[int, float]) -> None:
    update_view(**{name: ",".join(f"{index}:{value}" for index, value in sorted(edits.items())) or None})
