"""Runs a small program again and again, with edits between the runs, against one store."""

import builtins
import importlib
import os
import subprocess
import sys
import warnings
from textwrap import dedent

import lsmkv

# One text: as single strings in this harness, the names would make their modules count.
FRESH = "app app_0 sibling lib outer"

# An installed library. It looks names up, and calls what it is given, as real ones do.
LIBRARY = """
import functools, importlib, sys, weakref
def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)
def query(text): return sys._getframe(1).f_globals[text.partition("@")[2]]
def select(*texts): return evaluate(texts[0], 2)
def evaluate(text, depth): return sys._getframe(depth).f_globals[text]
class Query:
    def __init__(self, text): self.value = evaluate(text, 2)
class Loader:
    def __getitem__(self, path): return find(path)
def hook(): return None
def call_hook(): return hook()
class Thing:
    def size(self): return None
    def __str__(self): return str(self.size())
    def query(self, text): return sys._getframe(1).f_globals[text.partition("@")[2]]
class Plugin: pass
class Row(list): pass
def call_plugin(): return Plugin.__subclasses__()[-1]().run()
class Registry:
    def __init__(self): self.table, self.weak = {}, weakref.WeakValueDictionary()
    def call(self, key): return (self.table.get(key) or self.weak[key])()
registry, settings = Registry(), {}
def configure(value): settings["value"] = value
def setting(): return settings.get("value")
def load(name): settings["module"] = importlib.import_module(name)
def get_field(key): return registry.table[key]
class Field:
    def __init__(self, default): self.default, registry.table["field"] = default, self
    def __reduce__(self): return get_field, ("field",)
def call_setting(): return find(settings["backend"])
@functools.singledispatch
def convert(value): return None
"""


STANDARD = """
import abc, csv, decimal, json, logging, mimetypes, os, random, sqlite3, string, sys, lsmkv
class Base(abc.ABC): pass
sql = sqlite3.connect(":memory:")
SET_UP
with lsmkv.open(sys.argv[1]) as db:
    print(db.memoize()(lambda: USE)(), len(db))
"""


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        os.utime(path, (1e9, 1e9))  # as if it was saved before this process began


def run_main(folder, decorator):
    """`app.main.result`, from a fresh import. The name `memoize` is there as a built-in."""
    saved, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    builtins.memoize = decorator
    sys.path[:0] = paths = [str(folder), str(folder / "site-packages")]
    importlib.invalidate_caches()
    try:
        return importlib.import_module("app.main").result
    finally:
        sys.path[:] = [path for path in sys.path if path not in paths]
        sys.dont_write_bytecode = saved
        del builtins.memoize
        for name in [name for name in sys.modules if name.split(".")[0] in FRESH.split()]:
            del sys.modules[name]


def edited(files, value):
    """The files with `value` at each `$`. A lone text is the main module."""
    files = {"app/main.py": files} if isinstance(files, str) else files
    return {"app/__init__.py": "", "site-packages/lib.py": LIBRARY} | {
        name: text.replace("$", value) for name, text in files.items()
    }


def check_edit(folder, files, before, after, lasts=True):
    """Each version gives its own result. If results last, going back to the first is a hit."""
    with lsmkv.open(folder / "db") as db, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        results, sizes = [], []
        for value in before, after, before:
            write(folder, edited(files, value))
            results.append(run_main(folder, lambda function: function))
            # Or this loop would count as set-up, and `value` alone would tell the versions apart.
            assert run_main(folder, db.memoize(ignore=__name__)) == results[-1]
            sizes.append(len(db))
    assert results[0] != results[1]
    said = [str(each.message) for each in caught if each.category is RuntimeWarning]
    assert 0 < sizes[0] < sizes[1] and (sizes[1] == sizes[2], not said) == (lasts, lasts), said
    return said


def python(*arguments, hash_seed=0):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True)


def check_script(folder, files, *flags):
    def run(seed, value):
        write(folder, edited(files, value))
        return python(*flags, folder / "s.py", folder / "db", hash_seed=seed)

    check_runs(map(run, range(3), "232"))


def check_runs(outputs):
    """Each ends with the number of results. The second differs, and the third is a hit."""
    (first, one), (second, two), again = (each.rsplit(maxsplit=1) for each in outputs)
    assert first != second and int(one) < int(two) and again == [first, two]
