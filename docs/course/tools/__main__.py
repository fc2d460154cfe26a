"""Runs the lessons, and rewrites their outputs, their pictures and their notebooks.

    python docs/course/tools [LESSON.md]...

Run it after a change to a lesson, or one to the engine that moves a figure. Read the diff, and the
prose around it. The exit status is 1 if some prose certainly needs a look.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from lessons import LESSONS, PICTURES, rerun, stale_figures
from notebooks import notebook_of, notebook_path


def rewrite(lesson):
    """Returns what the author should look at."""
    text = lesson.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run = rerun(text)
    lesson.write_text(run.text, encoding="utf-8")
    notebook_path(lesson).write_text(notebook_of(run.text), encoding="utf-8")
    for name, svg in run.pictures.items():
        (PICTURES / name).write_text(svg, encoding="utf-8")
    print(lesson.name, "is unchanged" if run.text == text else "is rewritten")
    notes = [f"this now says something else:\n{example}" for example in run.reworded]
    return notes + [f"the prose still says {figure}" for figure in stale_figures(run.text)]


status = 0
for lesson in [Path(name).resolve() for name in sys.argv[1:]] or LESSONS:
    for note in rewrite(lesson):
        print(f"  {note}")
        status = 1
sys.exit(status)
