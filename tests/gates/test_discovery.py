import sys

import pytest

import gcm
from gcm import gates


def test_load_ignores_a_malformed_gate_that_the_model_does_not_use(tmp_path, monkeypatch, request):
    (tmp_path / "unfinished.py").write_text('TITLE = SUMMARY = "Unfinished"\nscore = max\n')
    monkeypatch.setattr(gates, "__path__", [*gates.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop("gcm.gates.unfinished", None))
    gates.get_all_gates.cache_clear()
    assert gcm.load("mnist", "cpu").seen_classes
    with pytest.raises(gcm.GcmError, match=r"gcm\.gates\.unfinished must define ORDER"):
        gates.get_all_gates()
