"""The course shows what the engine really does, and quotes its source as it really is.

After a change to the engine that moves a figure, `python tests/test_course.py` rewrites the outputs
that the lessons show. Read the diff, and the prose around it.
"""

import ast
import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import traceback
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COURSE = ROOT / "docs" / "course"
PAGES = sorted(COURSE.glob("*.md"))
LESSONS = [page for page in PAGES if page.stem != "README"]

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
POINTER = re.compile(r"`([\w.]+)`\s+in\s+\[([\w/]+\.py)\]\(([^)]+)\)")
FIGURE = r"(?<![\w.,])\d(?:[\d,.]*\d)?%?"
WORD = re.compile(r"[A-Za-z_]{3,}")  # longer than a byte in hex

# The shell's `lsmkv` is the one that is being tested, wherever it is installed.
SHELL_PRELUDE = f'lsmkv() {{ {shlex.quote(sys.executable)} -m lsmkv "$@"; }}\n'

each_lesson = pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.stem)


def run_python(source, names):
    """What the interactive prompt would print."""
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("error")  # a learner would see it, and the page would not show it
        try:
            exec(compile(source, "<lesson>", "single"), names)
        except Exception as error:
            print("Traceback (most recent call last):\n  ...")
            print(traceback.format_exception_only(error)[-1], end="")
    return output.getvalue().replace(os.getcwd(), "...")


def run_command(command):
    """What the terminal would show."""
    environment = {**os.environ, "PYTHONUTF8": "1", "COLUMNS": "100"}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    done = subprocess.run(SHELL_PRELUDE + command, shell=True, env=environment, **merged)
    return done.stdout.replace(os.getcwd(), "...")


def rerun_python(block, names):
    for typed, shown in re.findall(r"(?m)^(>>> .*\n(?:\.\.\..*\n)*)((?:(?!>>> ).*\n)*)", block):
        yield typed, shown, run_python(re.sub(r"(?m)^(>>>|\.\.\.) ?", "", typed), names)


def rerun_commands(block):
    for typed, shown in re.findall(r"(?m)^(\$ .*\n)((?:(?!\$ ).*\n)*)", block):
        yield typed, shown, run_command(typed[2:])


def followed(text):
    """`text` with the outputs of a run here, and the examples in which more than figures moved."""
    names, reworded = {"__name__": "__main__"}, []

    def rerun(match):
        language, block = match.groups()
        if language not in ("pycon", "console"):
            return match[0]
        body = ""
        examples = rerun_python(block, names) if language == "pycon" else rerun_commands(block)
        for typed, shown, output in examples:
            body += typed + re.sub(r"(?m) +$", "", output)
            if WORD.findall(shown) != WORD.findall(output):
                reworded.append(typed + output)
        return f"```{language}\n{body}```"

    return BLOCK.sub(rerun, text), reworded


def source_of(name, path):
    """The lines that define `name`: a function, a class, `Class.method` or a constant."""
    source = path.read_text(encoding="utf-8")
    node = ast.parse(source)
    for part in name.split("."):
        matches = [child for child in node.body if part in defined_by(child)]
        assert matches, f"{path.name} has no {name}"
        node = matches[0]
    return "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])


def defined_by(node):
    if isinstance(node, ast.Assign):
        return [n.id for target in node.targets for n in ast.walk(target) if hasattr(n, "id")]
    return [getattr(node, "name", None)]


def is_quoted_from(quote, source):
    """Whether `quote` is lines of `source`, at any indent. A line of three dots skips some."""
    lines = source.splitlines()
    for passage in re.split(r"(?m)^ *\.\.\.\n", quote):
        wanted = textwrap.dedent(passage).splitlines()
        for start in range(len(lines)):
            if (
                textwrap.dedent("\n".join(lines[start : start + len(wanted)])).splitlines()
                == wanted
            ):
                lines = lines[start + len(wanted) :]
                break
        else:
            return False
    return True


def stale_figures(text):
    """The figures that the prose sets in bold, and that no output of their section shows."""
    stale = []
    for section in re.split(r"(?m)^## ", text):
        blocks = [body for kind, body in BLOCK.findall(section) if kind in ("pycon", "console")]
        shown = re.findall(FIGURE, re.sub(r"(?m)^(>>>|\.\.\.|\$) .*", "", "".join(blocks)))
        quoted = re.findall(rf"\*\*({FIGURE})\*\*", BLOCK.sub("", section))
        stale += [figure for figure in quoted if figure not in shown]
    return stale


@each_lesson
def test_a_lesson_shows_what_a_learner_will_see_and_can_be_repeated(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert followed(text)[0] == text, "if only figures moved, run: python tests/test_course.py"
    cleared = re.findall(r"(?m)^\$ rm -rf (.*)", text)
    assert set(os.listdir()) == set("".join(cleared).split())


@each_lesson
def test_figures_in_the_prose_come_from_the_outputs(page):
    assert stale_figures(page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_pointer_names_something_in_its_file(page):
    text = page.read_text(encoding="utf-8")
    pointers = POINTER.findall(text)
    assert len(pointers) == len(re.findall(r"\]\([^)]*lsmkv/[^)]+\.py\)", text))
    for name, shown, target in pointers:
        assert (COURSE / target).resolve() == ROOT / "lsmkv" / shown
        assert source_of(name, COURSE / target)


@each_lesson
def test_quoted_source_is_in_the_function_that_was_last_named(page):
    text = page.read_text(encoding="utf-8")
    quotes = [block for block in BLOCK.finditer(text) if block[1] == "python"]
    assert quotes
    for quote in quotes:
        name, _, target = POINTER.findall(text[: quote.start()])[-1]
        assert is_quoted_from(quote[2], source_of(name, COURSE / target)), f"{name}:\n{quote[2]}"


def test_wrong_outputs_are_corrected_and_a_change_of_words_is_reported():
    page = "```pycon\n>>> 1 + 1\n{}\n>>> 1 < 2\n{}\n```\n```console\n$ echo 4\n{}\n```"
    assert followed(page.format(3, False, 5)) == (page.format(2, True, 4), [">>> 1 < 2\nTrue\n"])


def test_a_stale_figure_or_quote_is_noticed():
    assert stale_figures("**0.8%**, **12** and **7**\n```pycon\n>>> f(7)\n0.8% 120\n```") == [
        "12",
        "7",
    ]
    source = "def f():\n    a()\n    b()\n    c()"
    assert is_quoted_from("a()\n...\nc()\n", source)
    assert not is_quoted_from("a()\nc()\n", source)
    assert not is_quoted_from("c()\n...\na()\n", source)


def rewrite(pages):
    """Bring the shown outputs up to date. Returns 1 if some prose needs a look."""
    status = 0
    for page in pages:
        text = page.read_text(encoding="utf-8")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            new, reworded = followed(text)
        page.write_text(new, encoding="utf-8")
        print(page.name, "is unchanged" if new == text else "is rewritten")
        notes = [f"this now says something else:\n{example}" for example in reworded]
        notes += [f"the prose still says **{figure}**" for figure in stale_figures(new)]
        for note in notes:
            print(f"  {note}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(rewrite([Path(name).resolve() for name in sys.argv[1:]] or LESSONS))
