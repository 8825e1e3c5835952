import re
from pathlib import Path
from urllib.parse import parse_qsl

import gcm
from gcm.analysis.testset_index import TestSetIndex

ROOT = Path(__file__).parent.parent


def test_lesson_links_use_bundled_samples():
    queries = re.findall(r"localhost:8501/\w*\?([^)]+)\)", (ROOT / "docs" / "lesson.md").read_text(encoding="utf-8"))
    links = [link for query in queries if "sample" in (link := dict(parse_qsl(query)))]
    assert links
    for link in links:
        test_set = TestSetIndex(gcm.load(link["model"], "cpu"))
        assert test_set.indices_by_id[link["sample"]] in test_set.bundled_samples
        assert link.get("target") in [None, *test_set.model.classes]


def test_usage_python_example_runs(monkeypatch):
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.S)[0]
    monkeypatch.chdir(ROOT)
    namespace = {}
    exec(example, namespace)
    assert [prediction.label for prediction in namespace["model"].predict(namespace["images"])] == ["7", None]
