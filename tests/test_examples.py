import re
from pathlib import Path

import nbformat
import pytest
import torch
from nbclient import NotebookClient

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_directories")]

ROOT = Path(__file__).parent.parent


def test_user_network_example_explains_unseen_digit():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.S)
    (example,) = (block for block in blocks if "backbone=cnn" in block)
    assert len(list(filter(None, example.splitlines()))) == 5
    torch.manual_seed(0)
    namespace = {}
    exec(example, namespace)
    assert namespace["model"].manifest.report["metrics"]["auroc"] > 0.85
    assert namespace["explanation"].verdict == "unseen"
    assert namespace["explanation"].counterfactuals.shape == (8, 8, 8, 1)


def test_notebook_runs_and_displays_explanation(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "own_network.ipynb", 4)
    NotebookClient(notebook, timeout=300).execute()
    model, auroc, predictions, explanation, reloaded = (
        output.data for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output
    )
    assert "classes=['0', '1', '2', '3', '4', '5', '6', '7']" in model["text/plain"]
    assert float(auroc["text/plain"]) > 0.85
    assert "label='0'" in predictions["text/plain"]
    assert "image/png" in explanation
    assert reloaded["text/plain"].strip("[]") in predictions["text/plain"]
