"""Every example in the README, the docs and the docstrings runs, and prints what it shows."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import pytest

import lsmkv

ROOT = Path(__file__).resolve().parents[2]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NO_LESSONS = [page for page in PAGES if not page.match("course/[0-9]*")]  # see test_course.py
MODULES = [module.name for module in pkgutil.walk_packages(lsmkv.__path__, "lsmkv.")]


def source_of(name):
    stem = ROOT.joinpath(*name.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.exists() else ""


def run(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    results = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize(
    "page",
    [page for page in NO_LESSONS if "```pycon" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.stem,
)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch):
    if page.stem == "cluster":
        pytest.importorskip("dask.bag", reason="needs Dask: pip install '.[dask]'")
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"(?m)^ *```.*$", "", page.read_text(encoding="utf-8"))
    if sys.platform == "win32":  # the paths in outputs
        text = re.sub(r"(?m)^/\.\.\./(\S+)/", rf"{tmp_path.drive}...\1...", text)
    run(text, str(page), {"__name__": "__main__"})


@pytest.mark.parametrize("name", [name for name in MODULES if ">>> " in source_of(name)])
def test_the_examples_of_a_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Read from the source, as a compiled twin has no docstring.
    docstrings = [
        node.value.value
        for node in ast.walk(ast.parse(source_of(name)))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ]
    text = "\n\n".join(inspect.cleandoc(text) for text in docstrings if isinstance(text, str))
    run(text, name, dict(vars(importlib.import_module(name))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
