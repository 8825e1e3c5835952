"""The catalog of both papers' figures and tables, and the links to the views that reproduce them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from gcm.analysis.testset_index import SampleFilter, TestSetIndex

CATALOG_PATH = Path(__file__).with_suffix(".toml")


class CatalogEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Link(CatalogEntry):
    label: str
    page: str = "method"  # The stem of a file in `views/`.
    figure: str | None = None  # The id of a figure whose view is on the Method page.
    model: str | None = None  # A bundled model. None keeps the selected one.
    sample: Literal["seen", "unseen"] | None = None  # Selects a bundled test image of such a class.
    parameters: dict[str, str] = {}  # Other URL parameters.
    element: str = "header"  # The key of the element to scroll to.

    def build_parameters(self, test_set: TestSetIndex | None) -> dict[str, str]:
        """Returns the link's URL parameters. `test_set` is that of `model`, and is required only for `sample`."""
        parameters = dict(self.parameters)
        if self.model:
            parameters["model"] = self.model
        if self.figure:
            parameters |= {"section": "figures", "figure": self.figure}
        if self.sample:
            assert test_set is not None
            parameters["sample"] = test_set.sample_ids[test_set.find_indices(SampleFilter(self.sample))[0]]
        return parameters


class Figure(CatalogEntry):
    id: str  # The value of the URL parameter `figure`.
    label: str
    description: str
    note: str = ""  # How the view differs from the figure, or why there is no view.
    links: tuple[Link, ...] = ()


class Paper(CatalogEntry):
    title: str
    note: str = ""
    figures: tuple[Figure, ...]


@cache
def load_papers() -> tuple[Paper, ...]:
    return tuple(map(Paper.model_validate, tomllib.loads(CATALOG_PATH.read_text(encoding="utf-8"))["papers"]))
