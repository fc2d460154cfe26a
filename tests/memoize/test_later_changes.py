"""What is computed after a variable has changed is not found by a run that did not change it."""

import asyncio
import builtins

import pytest
from programs import run_main, write

import lsmkv

pytestmark = pytest.mark.one_build

F = "@memoize\ndef f(n): return n * {}\n"
BOX = "class Box:\n    k = 1\n    def times(self, n): return n * self.k\n"

CHANGES = {
    "a global": ("K = 1\n" + F.format("K"), "K = 5"),
    "a helper's global": ("K = 1\ndef g(): return K\n" + F.format("g()"), "K = 5"),
    "a helper": ("def g(): return 1\n" + F.format("g()"), "def g(): return 5"),
    "another module's global": ("import sibling\n" + F.format("sibling.K"), "sibling.K = 5"),
    "a module that counts whole": (
        "import sibling\n" + F.format("getattr(sibling, chr(75))"),
        "sibling.K = 5",
    ),
    "an item": ("C = {'a': [1]}\n" + F.format("C['a'][0]"), "C['a'][0] = 5"),
    "a key": ("C = {'a': 0}\n" + F.format("len(*C)"), "C['aaaaa'] = C.pop('a')"),
    "a member of a set": ("C = {1}\n" + F.format("max(C)"), "C.add(5)"),
    "an attribute": (BOX + "box = Box()\n" + F.format("box.k"), "box.k = 5"),
    "a slot": (
        "class Box: __slots__ = 'k',\nbox = Box()\nbox.k = 1\n" + F.format("box.k"),
        "box.k = 5",
    ),
    "an option": (
        "import argparse\nargs = argparse.Namespace(k=1)\n" + F.format("args.k"),
        "args.k = 5",
    ),
    "a base class": (BOX + "class Inner(Box): pass\n" + F.format("Inner.k"), "Box.k = 5"),
    "a captured variable": (
        "def make(k=1):\n    def change():\n        nonlocal k\n        k = 5\n"
        "    return memoize(lambda n: n * k), change\nf, change = make()",
        "change()",
    ),
    "a helper's default": ("C = [1]\ndef g(c=C): return c[0]\n" + F.format("g()"), "C[0] = 5"),
    "a bound object": (BOX + "box = Box()\nf = memoize(box.times)", "box.k = 5"),
    "a global of an argument's method": (
        "K = 1\nclass Box:\n    def k(self): return K\n"
        "g = memoize(lambda box, n: n * box.k())\ndef f(n): return g(Box(), n)",
        "K = 5",
    ),
    "a global of a coroutine": (
        "K = 1\n@memoize\nasync def g(n): return n * K\ndef f(n): return run(g(n))",
        "K = 5",
    ),
}


def run(db, folder, main):
    write(folder, {"app/main.py": main, "sibling.py": "K = 1"})
    return run_main(folder, db.memoize(ignore=__name__))


@pytest.mark.parametrize("what", CHANGES)
def test_a_later_run_does_not_find_it(tmp_path, monkeypatch, what):
    monkeypatch.setattr(builtins, "run", asyncio.run, raising=False)
    head, change = CHANGES[what]
    with lsmkv.open(tmp_path / "db") as db:
        assert run(db, tmp_path, f"{head}\nf(1)\n{change}\nresult = f(2), f(2)") == (10, 10)
        assert len(db) == 2
        assert run(db, tmp_path, f"{head}\nf(1)\nresult = f(2)") == 2
        assert len(db) == 3  # so `f(1)` was a hit


def test_its_own_process_finds_it_until_it_is_forgotten(db):
    calls, factor = [], 1
    f = db.memoize()(lambda n: calls.append(n) or n * factor)
    assert f(1) == 1
    factor = 5
    assert [f(2), f(2), f(1)] == [10, 10, 1] and calls == [1, 2]
    f.forget(2)
    assert f(2) == 10 and calls == [1, 2, 2]


@pytest.mark.parametrize(
    "main",
    [
        "calls = []\n@memoize\ndef f(n): return calls.append(n)\nresult = f(1), f(2)",
        "K = L = 1\n" + F.format("K") + "f(1)\nL = 2\nresult = f(2)",
    ],
)
def test_its_own_changes_and_those_of_other_variables_cost_no_miss(tmp_path, main):
    with lsmkv.open(tmp_path / "db") as db:
        assert run(db, tmp_path, main) == run(db, tmp_path, main) and len(db) == 2
