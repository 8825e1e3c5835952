"""Adds the example gate of docs/contributing.md to a copy of the project."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from scripts.browser import serve_app

PROJECT_ROOT = Path(__file__).parent.parent.parent


def test_new_gate_file_appears_in_evaluate_and_gate_page(new_page, digits_run, tmp_path, monkeypatch):
    for directory in ("gcm", "app", "assets", "checkpoints"):
        shutil.copytree(PROJECT_ROOT / directory, tmp_path / directory)
    (gate_source,) = re.findall(
        r"```python\n(.*?)```", (PROJECT_ROOT / "docs/contributing.md").read_text(encoding="utf-8"), re.S
    )
    (tmp_path / "gcm" / "gates" / "energy.py").write_text(gate_source, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    report = json.loads(
        subprocess.check_output([sys.executable, "-m", "gcm", "evaluate", digits_run.directory, "--json"])
    )
    assert report["gates"]["energy"]["auroc"] > 0.7
    with serve_app(tmp_path / "app" / "main.py") as url:
        page = new_page(f"{url}/gate?model={digits_run.directory}")
        row = page.get_by_role("row").filter(has_text="Energy")
        expect(row).to_contain_text(f"{100 * report['gates']['energy']['auroc']:.1f}")
