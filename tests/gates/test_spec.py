from types import ModuleType

import pytest

from gcm import GcmError
from gcm.data.task import Task
from gcm.gates import GateSpec


def create_module(**overrides):
    module = ModuleType("gcm.gates.example")
    attributes = {"TITLE": "Example", "SUMMARY": "A summary.", "ORDER": 1, "score": lambda evidence, state: 0}
    vars(module).update({name: value for name, value in (attributes | overrides).items() if value is not ...})
    return module


def test_gate_spec_reads_optional_attributes():
    spec = GateSpec.from_module(create_module(TASK="zero-shot", NEEDS=("gune",), HEDGES=True))
    assert spec.task is Task.ZERO_SHOT
    assert (spec.required_networks, spec.is_signed_confidence, spec.fit) == (("gune",), True, None)
    assert spec.experts == ("seen", "unseen")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"ORDER": ...}, "gcm.gates.example must define ORDER as a number"),
        ({"ORDER": "5"}, "ORDER .* must be a number, not '5'"),
        ({"HEDGES": "yes"}, "HEDGES .* must be True or False, not 'yes'"),
        ({"NEEDS": ("cgdl", 3)}, r"NEEDS .* not \('cgdl', 3\)"),
        ({"score": 3}, "score of the gate module gcm.gates.example must be a function, not 3"),
        ({"TASK": "zero_shot"}, "TASK .* not 'zero_shot'"),
        ({"NEEDS": "cgdl"}, "NEEDS .* not 'cgdl'"),
        ({"EXPERTS": ("seen",)}, "EXPERTS .* two expert names"),
    ],
)
def test_gate_spec_raises_on_malformed_attribute(overrides, message):
    with pytest.raises(GcmError, match=message):
        GateSpec.from_module(create_module(**overrides))
