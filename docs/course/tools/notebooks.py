"""A lesson as a Jupyter notebook. It has no outputs, so that the learner can predict them."""

import json
import re

from lessons import BLOCK_OR_PICTURE, COURSE, EXAMPLES, without_prompts

NOTEBOOKS = COURSE / "notebooks"
OPENING, CLOSING = "<details><summary>Answer</summary>", "</details>"
SET_UP = """\
# Run this first. It moves to an empty folder, and lets `!lsmkv` find this Python's command.
import os, sysconfig, tempfile
os.chdir(tempfile.mkdtemp(prefix="lsmkv-lesson-"))
os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]"""
# A notebook starts in an empty folder, and Windows has no `rm`.
CLEARING = re.compile(r"If you have done this lesson before.*\n\n```console\n\$ rm .*\n```\n")


def notebook_path(lesson):
    return NOTEBOOKS / f"{lesson.stem}.ipynb"


def notebook_of(text):
    """The text of the .ipynb file."""
    cells = [_code(SET_UP)]
    for number, part in enumerate(re.split(f"{OPENING}|{CLOSING}", CLEARING.sub("", text))):
        cells += map(_folded, _cells(part)) if number % 2 else _cells(part)
    notebook = {
        "cells": [{"id": f"cell-{number}", **cell} for number, cell in enumerate(cells)],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, ensure_ascii=False, indent=1) + "\n"


def _cells(text):
    start = 0
    for match in BLOCK_OR_PICTURE.finditer(text):
        if match["expression"] or match["language"] in EXAMPLES:
            yield from _prose(text[start : match.start()])
            yield from [_code(match["expression"])] if match["expression"] else _examples(match)
            start = match.end()
    yield from _prose(text[start:])


def _examples(match):
    """A cell shows only its last value, so each example that prints something ends a cell."""
    source, prefix = "", "!" if match["language"] == "console" else ""
    for typed, shown in EXAMPLES[match["language"]].findall(match["block"]):
        source += prefix + without_prompts(typed)
        if shown:
            yield _code(source, raises=shown.startswith("Traceback"))
            source = ""
    if source:
        yield _code(source)


def _prose(text):
    """Links to lessons lead to their notebooks, and the others have one folder more to climb."""
    text = re.sub(r"\]\((?!https?:|#|\d)", "](../", text.strip())
    text = re.sub(r"\]\((\d[\w-]+)\.md", r"](\1.ipynb", text)
    if text:
        yield {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}


def _code(source, raises=False):
    return {
        "cell_type": "code",
        "metadata": {"tags": ["raises-exception"]} if raises else {},
        "execution_count": None,
        "outputs": [],
        "source": source.strip().splitlines(keepends=True),
    }


def _folded(cell):
    """A cell of an answer, which stays hidden until it is clicked."""
    if cell["cell_type"] == "code":
        return {**cell, "metadata": {**cell["metadata"], "jupyter": {"source_hidden": True}}}
    return {**cell, "source": [f"{OPENING}\n\n", *cell["source"], f"\n\n{CLOSING}"]}
