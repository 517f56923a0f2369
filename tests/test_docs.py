"""Every Python block of the README and the manual runs, and prints the text block after it."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import get_origin

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text("utf-8")):
        exec(code, names)
        assert capsys.readouterr().out == shown, code


@pytest.mark.parametrize("part", ["", ".learning", ".network", ".sequences", ".storage", ".plot"])
def test_every_public_name_has_a_doctest(part):
    module = import_module(f"bayesfold{part}")
    examples = doctest.DocTestParser().get_examples
    named = [n for n in module.__all__ if not get_origin(getattr(module, n))]  # not aliases
    assert [n for n in named if not examples(inspect.getdoc(getattr(module, n)))] == []
