"""The typed form of a gate module. docs/contributing.md describes the attributes that a module defines."""

from collections.abc import Callable
from types import ModuleType
from typing import Literal

from pydantic import BaseModel, Field, ValidationError
from torch import Tensor

from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.evidence import Evidence
from gcm.models.components import ModelComponents

State = dict[str, Tensor]
DEFAULT_EXPERTS = ("seen", "unseen")


class GateSpec(BaseModel, frozen=True):
    """The validated attributes of a gate module.

    A field's alias is the name of the module's attribute, and its description completes "must be" in error messages.
    """

    title: str = Field(alias="TITLE", description="a string", strict=True)
    summary: str = Field(alias="SUMMARY", description="a string", strict=True)
    order: float = Field(alias="ORDER", description="a number", strict=True)  # The sort key of tables.
    # Returns (samples,); higher means more likely unseen.
    score: Callable[[Evidence, State], Tensor] = Field(description="a function")
    fit: Callable[[Evidence, Tensor], State] | None = Field(None, description="a function")
    # None if the gate supports both tasks.
    task: Task | None = Field(None, alias="TASK", description="'open-set' or 'zero-shot'")
    required_networks: tuple[str, ...] = Field((), alias="NEEDS", description="a tuple of network names")
    # The seen expert, then the unseen expert.
    experts: tuple[str, str] = Field(DEFAULT_EXPERTS, alias="EXPERTS", description="a tuple of two expert names")
    # If True, a sample whose absolute score is below the threshold searches all classes.
    is_signed_confidence: Literal[True, False] = Field(False, alias="HEDGES", description="True or False")
    # Only a gate that `Config.gate` can select defines these two.
    compute_distances: Callable[[Evidence, State], Tensor] | None = Field(None, description="a function")
    describe_space: Callable[[ModelComponents], str] | None = Field(None, description="a function")

    @classmethod
    def from_module(cls, module: ModuleType) -> "GateSpec":
        """Raises `GcmError`, naming the module and the attribute, if one is missing or invalid."""
        try:
            return cls.model_validate(vars(module))
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            expected = next(
                field.description for key, field in cls.model_fields.items() if name == (field.alias or key)
            )
            if not hasattr(module, name):
                raise GcmError(f"The gate module {module.__name__} must define {name} as {expected}.") from error
            raise GcmError(
                f"{name} of the gate module {module.__name__} must be {expected}, not {getattr(module, name)!r}."
            ) from error

    def is_applicable(self, networks: ModelComponents) -> bool:
        """Returns whether the gate supports the run's task, and the run has every network that it requires."""
        return self.task in (None, networks.task) and all(name in networks for name in self.required_networks)
