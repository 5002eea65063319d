import re

from steadylift.book.pages import get_source_directory


def test_manual_python_examples_run(tmp_path, monkeypatch):
    text = (get_source_directory() / "book/manual.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    variables = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, variables)
    assert "ridge" in set(variables["study"].performance["model"])
    assert variables["profit"].low > 0
