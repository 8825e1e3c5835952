"""Gates classify samples as seen or unseen. Each public module of this package is one: see docs/contributing.md."""

import importlib
import pkgutil
from functools import cache

from gcm.gates._spec import DEFAULT_EXPERTS, GateSpec, State
from gcm.models.components import ModelComponents

__all__ = [
    "DEFAULT_EXPERTS",
    "GateSpec",
    "State",
    "find_gate",
    "get_all_gates",
    "list_applicable_gates",
    "list_gate_names",
]


def list_gate_names() -> list[str]:
    """Returns the names of the gate modules without importing them."""
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


@cache
def find_gate(name: str) -> GateSpec:
    """Imports and validates the gate module `name`."""
    return GateSpec.from_module(importlib.import_module(f"{__name__}.{name}"))


@cache
def get_all_gates() -> dict[str, GateSpec]:
    """Returns every gate by name, in table order."""
    return {name: find_gate(name) for name in sorted(list_gate_names(), key=lambda name: find_gate(name).order)}


def list_applicable_gates(networks: ModelComponents) -> list[str]:
    """Returns the names of the gates that apply to a run."""
    return [name for name, gate in get_all_gates().items() if gate.is_applicable(networks)]
