"""Random pairs of programs that differ in one respect: `memoize` gives what the bare one does.

Run as a script, this is one of the processes: `test_pairs.py FOLDER SEED COUNT SIDE`.
"""

import json
import random
import sys
import warnings
from pathlib import Path
from textwrap import indent

import pytest
from programs import edited, python, run_main, write
from values import PAIRS

import lsmkv

pytestmark = pytest.mark.one_build

# How to put a value into something, and how to get it out again.
BOXES = [
    ("[0, {}]", "{}[1]"),
    ("({},)", "{}[0]"),
    ("dict(k={})", "{}['k']"),
    ("Plain({})", "{}.x"),
    ("Slotted({})", "{}.x"),
    ("Secretive({})", "{}.x"),
    ("Point({})", "{}.x"),
    ("Table(None, k={})", "{}['k']"),
    ("(lambda v: lambda: v)({})", "{}()"),
    ("functools.partial(lambda v: v, {})", "{}()"),
]

# The ways for VALUE to reach the function, which shows it. `@@` stands for its decorators.
ROUTES = [
    "@@\ndef f(v): return show(v)\nresult = f(VALUE)",
    "@@\ndef f(*a, **k): return show(k['v'])\nresult = f(1, v=VALUE)",
    "@@\ndef f(v=VALUE): return show(v)\nresult = f()",
    "@@\ndef f(): return show(VALUE)\nresult = f()",
    "G = VALUE\n@@\ndef f(): return show(G)\nresult = f()",
    "def make(v):\n    @@\n    def f(): return show(v)\n    return f\nresult = make(VALUE)()",
    "def g(v=VALUE): return v\n@@\ndef f(): return show(g())\nresult = f()",
    "class C:\n    def m(self): return VALUE\n@@\ndef f(): return show(C().m())\nresult = f()",
    "class C(Plain):\n    @@\n    def f(self): return show(self.x)\nresult = C(VALUE).f()",
    "import app.config\n@@\ndef f(): return show(app.config.V)\nresult = f()",
    "@@\ndef f():\n    from .config import V\n    return show(V)\nresult = f()",
    "result = memoize(functools.partial(show, VALUE))()",
    "class C(Plain):\n    def __call__(self): return show(self.x)\nresult = memoize(C(VALUE))()",
    "import app.config\n@@\ndef f(path): return show(lib.find(path))\nresult = f('app.config.V')",
    "K = VALUE\n@@\ndef f(q): return show(lib.query(q))\nresult = f('a > @K')",
    "K, Q = VALUE, Plain(['@K'])\n@@\ndef f(): return show(lib.query(Q.x[0]))\nresult = f()",
    "K2 = VALUE\n@@\ndef f(n): return show(sys._getframe().f_globals[f'K{n}'])\nresult = f(2)",
    "@@\ndef f(field): return show(field.default)\nresult = f(lib.Field(VALUE))",
    "lib.configure(VALUE)\n@@\ndef f(): return show(lib.setting())\nresult = f()",
    "@@\ndef f(): return show(lib.setting())\n"
    "def main(v):\n    lib.settings['value'] = v\n    return f()\nresult = main(VALUE)",
    "@@\ndef f(): return show(lib.setting())\n"
    "def view(_):\n    lib.configure(VALUE)\n    return f()\n[result] = map(view, [0])",
    "@@\ndef f(): return show(lib.setting())\ndef g(n): return n and f()\n"
    "for n in 0, 1:\n    result = g(n)\n    lib.configure(VALUE)",
    "@@\ndef f(): return show(lib.setting())\n"
    "def job(v):\n    lib.configure(v)\n    return f()\n[result] = map(job, [VALUE])",
    "K2 = VALUE\n@@\ndef f(n): return show(lib.query(f'@K{n}'))\nresult = f(2)",
    "import app.config\n@@\ndef f(): return show(lib.find('V.gifnoc.ppa'[::-1]))\nresult = f()",
    "lib.hook = lambda: VALUE\n@@\ndef f(): return show(lib.call_hook())\nresult = f()",
    "lib.Thing.size = lambda _: show(VALUE)\n@@\ndef f(t): return str(t)\nresult = f(lib.Thing())",
    "lib.convert.register(int, lambda _: VALUE)\n@@\ndef f(): return show(lib.convert(1))\n"
    "result = f()",
]
# By these it cannot be described, so each process computes.
HIDDEN_ROUTES = [
    "@@\ndef f(m): return show(importlib.import_module('app.' + m).V)\nresult = f('config')",
    "import app.config\n@@\ndef f(): return show(sys.modules['app.config'].V)\nresult = f()",
    "@@\ndef f(): return show(lib.find('gifnoc.ppa'[::-1] + '.V'))\nresult = f() and f()",
    "G = ctypes.pointer(ctypes.py_object(VALUE))\n@@\ndef f(): return show(G[0])\nresult = f()",
]
DECORATORS = ["@wrapping", "@hiding", "@functools.lru_cache(0)", "@memoize"]

HEAD = """from values import *
import ctypes, importlib, sys, lib
def hiding(g): return lambda *a, **k: g(*a, **k)
def wrapping(g): return functools.wraps(g)(hiding(g))
"""


def any_pair(rng):
    *sides, shown = rng.choice(PAIRS)
    value, taken = "$", "v"
    boxes = rng.choices(BOXES, k=rng.randrange(4))
    for (put, _), (_, take) in zip(boxes, reversed(boxes), strict=True):
        value, taken = put.format(value), take.format(taken)
    decorators = "\n".join(["@memoize", *rng.choices(DECORATORS, k=rng.randrange(3))])
    lasts = (route := rng.choice(ROUTES + HIDDEN_ROUTES)) in ROUTES
    route = route.replace("    @@", indent(decorators, "    "))
    show = f"def show(v):\n    x = {taken}\n    return ascii({shown})\n"
    main = HEAD + show + route.replace("@@", decorators).replace("VALUE", value)
    files = {"app/main.py": main, "app/config.py": f"from values import *\nV = {value}"}
    return [edited(files, side) for side in rng.sample(sides, 2)] + [lasts]


def run_side(folder, seed, count, side):
    rng, outcomes = random.Random(seed), []
    with lsmkv.open(folder / "db") as db:
        for number in range(count):
            write(folder, any_pair(rng)[side])
            space = db.namespace(number)
            before, bare = len(space), run_main(folder, lambda function: function)
            memoize = space.memoize(ignore="__main__")  # this loop is no part of the pair
            outcomes.append([bare, run_main(folder, memoize), len(space) > before])
    return outcomes


@pytest.mark.parametrize(("seed", "count"), [(0, 80), pytest.param(1, 150, marks=pytest.mark.slow)])
def test_memoize_gives_what_the_bare_function_would(tmp_path, seed, count):
    first, second, again = (
        json.loads(python(__file__, tmp_path, seed, count, side, hash_seed=run + 1))
        for run, side in enumerate([0, 1, 0])
    )
    rng = random.Random(seed)
    for outcomes in zip(first, second, again, strict=True):
        files, _, lasts = any_pair(rng)
        program = files["app/main.py"]
        bare, memoized, computed = zip(*outcomes, strict=True)
        assert bare[0] != bare[1], program
        assert memoized == bare, program
        assert computed == (True, True, False) or not lasts, program  # or never to hit would pass


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*for this process only")
    print(json.dumps(run_side(Path(sys.argv[1]), *map(int, sys.argv[2:]))))
