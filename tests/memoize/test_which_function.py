"""Two functions that can give different results never share them."""

import asyncio
import copy
import functools
import gc
import pickle
import sys
import threading
import warnings
from datetime import date
from types import SimpleNamespace

import pytest
from programs import check_edit, edited, python, run_main, write

import lsmkv

CALL = "\nresult = f(10)\n"
HELPED = "@memoize\ndef f(n): return helper(n)" + CALL


def package(use, config="RATE = $", head=""):
    main = f"{head}\n@memoize\ndef f(n):\n    {use}{CALL}"
    return {"app/config.py": config, "app/main.py": main}


def decorated(body, wraps="@functools.wraps(g)", inner="n * 2"):
    return (
        f"import functools\ndef deco(g):\n    {wraps}\n    def w(*a): return {body}\n    return w\n"
        f"@memoize\n@deco\ndef f(n): return {inner}{CALL}"
    )


def with_class(members, use):
    return f"import functools\nclass A:\n    {members}\n@memoize\ndef f(n): return {use}{CALL}"


def with_global(value, use):
    modules = "import contextvars, hashlib, json, struct, sys"
    return f"{modules}\nG = {value}\n@memoize\ndef f(n): return {use}{CALL}"


# As `DataFrame.query` does, it looks a name up among its caller's globals.
LOOK_UP = "import sys\ndef look_up(text): return sys._getframe(1).f_globals[text[-1]]\nK = $\n"

# In each, `$` is edited from 2 to 3.
EDITS = {
    "under lru_cache": "import functools\n@memoize\n@functools.lru_cache\ndef f(n): return n * $"
    + CALL,
    "under singledispatch": "import functools\n@memoize\n@functools.singledispatch\n"
    "def f(n): return n * $" + CALL,
    "under a decorator": decorated("g(*a)", inner="n * $"),
    "under a decorator with no wraps": decorated("g(*a)", wraps="", inner="n * $"),
    "a decorator": decorated("g(*a) + $"),
    "a helper": "def helper(n): return n * $\n" + HELPED,
    "a helper that is defined later": "@memoize\ndef f(n): return g(n)\ndef g(n): return n * $"
    + CALL,
    "a helper's helper": "def g(n): return n * $\ndef helper(n): return [g(n) for _ in 'a']\n"
    + HELPED,
    "a memoized helper": "@memoize\ndef helper(n): return n * $\n" + HELPED,
    "a cached helper": "import functools\n@functools.cache\ndef helper(n): return n * $\n" + HELPED,
    "a context manager": "import contextlib\n@contextlib.contextmanager\ndef c(): yield $\n"
    "def helper(n):\n    with c() as k: return k\n" + HELPED,
    "helpers that call each other": "def g(n): return helper(n - 1) + $\n"
    "def helper(n): return n and g(n)\n" + HELPED,
    "a helper in a table": "T = {'a': lambda n: n * $}\ndef helper(n): return T['a'](n)\n" + HELPED,
    "a helper found by its name": "def g(n): return n * $\n"
    "def helper(n): return globals()['g'](n)\n" + HELPED,
    "a function's attribute": "def helper(n): return n * helper.k\nhelper.k = $\n" + HELPED,
    "an annotation": "def helper(n: $): return helper.__annotations__['n']\n" + HELPED,
    "a keyword's default": "@memoize\ndef f(n, *, k=$): return n * k" + CALL,
    "a global": "K = $\n@memoize\ndef f(n): return n * K" + CALL,
    "a global beside a lock": "import threading\nC = [threading.Lock(), $]\n"
    "def helper(n): return C[1]\n" + HELPED,
    "a global in a string": LOOK_UP + "def helper(n): return look_up('n > @K')\n" + HELPED,
    "a global in a tuple of strings": LOOK_UP
    + "def helper(n): return [look_up(q) for q in ('@K', '-K')]\n"
    + HELPED,
    "a global in a global string": LOOK_UP
    + "Q = '@K'\ndef helper(n): return look_up(Q)\n"
    + HELPED,
    "a global in a default": LOOK_UP + "def helper(n, q='@K'): return look_up(q)\n" + HELPED,
    "a decoder": with_global("json.JSONDecoder(parse_int=lambda _: $)", "G.decode('0')"),
    "a weak proxy": "import weakref\nclass A: k = $\na = A()\nG = weakref.proxy(a)\n"
    "def helper(n): return G.k\n" + HELPED,
    "a struct": with_global("struct.Struct('$B')", "G.size"),
    "a struct's method": with_global("struct.Struct('$s').pack", "G(b'')"),
    "a context variable's default": with_global(
        "contextvars.ContextVar('g', default=$)", "G.get()"
    ),
    "a context variable's value": with_global("contextvars.ContextVar('g'); G.set($)", "G.get()"),
    "a salted hash": with_global("hashlib.sha256(b'$')", "G.copy().hexdigest()"),
    "a thread's own value": "import threading\nC = threading.local()\nC.k = $\n"
    "def helper(n): return C.k\n" + HELPED,
    "a variable that is captured before it is set": "def make():\n    @memoize\n"
    "    def f(n): return n * k\n    k = $\n    return f\nf = make()" + CALL,
    "a table that is filled after decoration": "def make(t):\n    f = memoize(lambda n: t[n])\n"
    "    t[10] = $\n    return f\nf = make({})" + CALL,
    "a method": with_class("def m(self): return $", "A().m()"),
    "a property": with_class("m = property(lambda self: $)", "A().m"),
    "a cached property": with_class("m = functools.cached_property(lambda self: $)", "A().m"),
    "a static method": with_class("m = staticmethod(lambda: $)", "A.m()"),
    "a class's value": with_class("k = $", "A.k"),
    "a library's object that is pickled by name": "import lib\n"
    + with_class("k = lib.Field($)", "A.k.default"),
    "a base class": "class B:\n    def m(self): return $\nclass A(B): pass\n"
    "def helper(n): return A().m()\n" + HELPED,
    "a method of an argument": "class A:\n    def m(self): return $\n"
    "result = memoize(lambda a: a.m())(A())",
    "a function as an argument": "K = $\nresult = memoize(lambda g: g())(lambda: K)",
    "a partial": "import functools\nf = memoize(functools.partial(pow, exp=$))" + CALL,
    "a bound method": "class A:\n    def m(self, n): return self.k\na = A()\na.k = $\n"
    "f = memoize(a.m)" + CALL,
    "a callable object": "class A:\n    def __call__(self, n): return $\nf = memoize(A())" + CALL,
    "a submodule's value": package("return app.config.RATE", head="import app.config"),
    "a submodule's function": package(
        "return config.g()", "def g(): return $", "from . import config"
    ),
    "a module that is passed on": package(
        "return getattr(config, 'RATE')", head="from . import config"
    ),
    "a module's __getattr__": package(
        "return config.X", "def __getattr__(_): return $", "from . import config"
    ),
    "an import inside": package("import app.config; return app.config.RATE"),
    "an import inside, renamed": package("import app.config as c; return c.RATE"),
    "a relative import inside": package("from .config import RATE; return RATE"),
    "a submodule imported inside": package("from . import config; return config.RATE"),
    "a module beside the package": {
        "sibling.py": "def helper(n): return $",
        "app/main.py": "from sibling import helper\n" + HELPED,
    },
}


@pytest.mark.parametrize("what", EDITS)
def test_an_edit_is_seen(what, tmp_path):
    check_edit(tmp_path, EDITS[what], "2", "3")


def test_an_edit_is_seen_in_an_installed_package(tmp_path):
    check_edit(tmp_path / "site-packages", EDITS["a submodule's function"], "2", "3")


def test_an_edit_of_an_enum_default_is_seen(tmp_path):
    source = "import enum\nUnit = enum.Enum('Unit', 'KM MILE')\n@memoize\n"
    check_edit(tmp_path, source + "def f(n, unit=Unit.$): return unit.name" + CALL, "KM", "MILE")


def test_an_edit_of_a_pydantic_model_is_seen(tmp_path):
    pytest.importorskip("pydantic")
    model = "import pydantic\nclass M(pydantic.BaseModel):\n    k: int = $\n"
    check_edit(tmp_path, model + "result = memoize(lambda: M().k)()", "2", "3")


def test_an_edit_of_a_pydantic_validator_is_seen_and_results_last(tmp_path):
    pytest.importorskip("pydantic")
    model = """
    import pydantic
    class M(pydantic.BaseModel):
        k: int
        @pydantic.field_validator("k")
        def scale(cls, k): return k * $
    result = memoize(lambda: M(k=1).k)()
    """
    check_edit(tmp_path, model, "2", "3")


def test_a_frame_whose_dates_fill_a_cache_is_not_changed(db):
    pandas = pytest.importorskip("pandas")
    total = db.memoize()(lambda df: int(df.loc["2020"].resample("D").v.sum().sum()))
    days = "2020-01-01", "2021-01-01", "2020-01-01"
    dates = [pandas.to_datetime(["2020-01-01", day]) for day in days]
    assert [total(pandas.DataFrame({"v": [1, 2]}, index)) for index in dates] == [3, 1, 3]
    assert len(db) == 2


def test_an_edit_of_a_function_inside_a_ufunc_is_seen(tmp_path):
    pytest.importorskip("numpy")
    ufunc = "import numpy\nhelper = numpy.frompyfunc(lambda n: n * $, 1, 1)\n"
    check_edit(tmp_path, ufunc + HELPED, "2", "3")


UNNAMED = """
import sys, fractions, json, lsmkv
K = int(sys.argv[1])
class Step:
    @classmethod
    def all(cls): return cls.__subclasses__()
class Scale(Step): k = K
class Geo:
    def n(self): return K
class Accessor:  # as pandas has
    def __init__(self, cls): self.cls = cls
    def __get__(self, instance, owner): return self.cls()
Accessor.__module__, json.Accessor = "json", Accessor
fractions.Fraction.geo = Accessor(Geo)
fractions.Fraction.scaled = lambda self: K
fractions.Fraction.size = property(lambda self: K)
json.patched = lambda: K
with lsmkv.open(sys.argv[2]) as db:
    memoize, one = db.memoize(), fractions.Fraction(1)
    print(
        memoize(lambda: Step.__subclasses__()[0].k)(),
        memoize(lambda step: step.all()[0].k)(Step()),
        memoize(lambda x: x.geo.n())(one),
        memoize(lambda: fractions.Fraction().scaled())(),
        memoize(lambda get: get(one))(lambda x: x.size),
        memoize(lambda: json.patched())(),
        len(db),
    )
"""


def test_an_edit_is_seen_in_a_subclass_and_in_code_that_was_added_to_a_library(tmp_path):
    write(tmp_path, {"s.py": UNNAMED})
    runs = [python(tmp_path / "s.py", k, tmp_path / "db", hash_seed=n) for n, k in enumerate("232")]
    assert runs == ["2 2 2 2 2 2 6\n", "3 3 3 3 3 3 12\n", "2 2 2 2 2 2 12\n"]


def test_docstrings_keywords_and_the_state_of_handles_cost_no_miss(tmp_path):
    source = """
    import sqlite3, time
    start, log = $, open(__file__ + "$.log", "w")
    sql = sqlite3.connect(":memory:")
    sql.execute(f"select {time.time_ns()}")
    @memoize
    def f(n):
        "From the start."
        return sum([n], start=bool(log and sql))
    result = f(10), log.close(), sql.close()
    """
    with lsmkv.open(tmp_path / "db") as db:
        for value in "23":
            write(tmp_path, edited(source, value))
            assert (run_main(tmp_path, db.memoize())[0], len(db)) == (11, 1)


def test_an_edit_of_a_slice_is_seen(tmp_path):
    check_edit(tmp_path, "result = memoize(lambda s: s[:$])('abcdefg')", "3", "5")


def test_a_line_that_moves_from_try_to_else_is_seen(tmp_path):
    source = """
@memoize
def f(n):
    try:
        a = int(n)
$
try: result = f(10), f(0)
except ZeroDivisionError: result = "raised"
"""
    line, handler = "        return 1 / a\n", "    except ZeroDivisionError:\n        return 0\n"
    check_edit(tmp_path, source, line + handler, handler + "    else:\n" + line)


def test_a_captured_path_counts_from_run_to_run(tmp_path):
    script = """
    import sys, lsmkv, pathlib
    def main(root):
        with lsmkv.open(sys.argv[2]) as db:
            print(db.memoize()(lambda name: (root / name).as_posix())("a"), len(db))
    main(pathlib.Path(sys.argv[1]))
    """
    write(tmp_path, {"s.py": script})
    runs = [
        python(tmp_path / "s.py", root, tmp_path / "db") for root in ("/staging", "/prod", "/prod")
    ]
    assert runs == ["/staging/a 1\n", "/prod/a 2\n", "/prod/a 2\n"]


def test_captured_values_count_by_variable(db):
    def between(since=None, until=None):
        return db.memoize()(lambda: f"{since}..{until}")

    day = date(2026, 1, 2)
    assert [between(since=day)(), between(until=day)()] == ["2026-01-02..None", "None..2026-01-02"]


def test_a_captured_dict_counts_as_it_is_at_each_decoration(db):
    cfg, results = {}, []
    for cfg["k"] in 2, 3, 4:
        results.append(db.memoize()(lambda n: n * cfg["k"])(10))
    assert results == [20, 30, 40]


def test_captured_objects_count_by_their_state_and_namespaces_by_their_names(db):
    def reader(source):
        return db.memoize()(lambda: source.get("k"))

    db["a", "k"], db["b", "k"] = 1, 2
    sources = [db.namespace("a"), db.namespace("b"), SimpleNamespace(get={"k": 3}.get), db]
    assert [reader(each)() for each in sources * 2] == [1, 2, 3, None] * 2
    assert db.count(prefix=("memoize",)) == 4


def test_a_notebook_cell_that_is_run_again_computes_once(db, capsys):
    cell = "from datetime import date\n"
    cell += "@db.memoize()\ndef f(day=date(2026, 1, 2)): print('computed')\nf()"
    names = {"__name__": "__main__", "db": db}
    with warnings.catch_warnings(action="error"):
        for run in range(3):
            exec(compile("\n" * run + cell, f"<cell {run}>", "exec"), names)
    assert capsys.readouterr().out == "computed\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_may_name_what_is_not_imported(db):
    exec("@db.memoize()\ndef f(x: Absent) -> Absent: return x", names := {"db": db})
    assert [names["f"](1), names["f"](x=1), len(db)] == [1, 1, 1]


def locking(db, lock, **options):
    return db.memoize(**options)(lambda: lock.locked())


def test_what_is_captured_and_cannot_be_described_is_never_shared(db):
    free, held = threading.Lock(), threading.Lock()
    with held, pytest.warns(RuntimeWarning, match="'lock'.*this process.*ignore") as caught:
        f, g = locking(db, free), locking(db, held)
        assert [f(), g(), f(), len(db)] == [False, True, False, 2]
    assert [each.filename for each in caught] == [__file__] * 2


@pytest.mark.filterwarnings("error")
def test_an_ignored_capture_does_not_count_in_a_caller_either(db):
    def outer():
        inner = locking(db, threading.Lock(), ignore=["lock"])
        return db.memoize()(lambda: inner())

    assert [outer()(), outer()(), len(db)] == [False, False, 2]


def test_an_ignored_global_does_not_count_but_one_named_like_a_parameter_does(db):
    source = "def g(): return k\n@db.memoize(ignore=('k', 'log'))\ndef f(k): return log, g()"
    results = []
    for log, k in (1, 1), (2, 1), (3, 2):
        exec(source, names := {"db": db, "log": log, "k": k})
        results.append(names["f"](log))
    assert results == [(1, 1), (1, 1), (3, 2)]


@pytest.mark.filterwarnings("error")
def test_ignore_reaches_what_a_partial_or_a_bound_method_carries(db):
    class Client:
        def __init__(self):
            self.lock = threading.Lock()

        def fetch(self, n, lock=None):
            return n

    for _ in range(2):
        bound = functools.partial(Client().fetch, lock=threading.Lock())
        assert db.memoize(ignore=("self", "lock"))(bound)(1) == 1
    assert len(db) == 1


def test_a_spawned_process_finds_the_results_of_its_script(tmp_path):
    script = """
    import dataclasses, multiprocessing, sys, lsmkv
    db = lsmkv.open(sys.argv[1], shared=True)
    @dataclasses.dataclass
    class Job:
        n: int
    @db.memoize()
    def f(job):
        return db.incr("computed")
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f(Job(1)), pool.apply(f, [Job(1)]))
    """
    write(tmp_path, {"s.py": script})
    assert python(tmp_path / "s.py", tmp_path / "db") == "1 1\n"


def test_a_function_can_be_sent_by_value(open_store):
    cloudpickle = pytest.importorskip("cloudpickle")
    db = open_store(shared=True)
    f = db.memoize()(lambda words: db.incr("computed"))
    assert [f(["a"]), pickle.loads(cloudpickle.dumps(f))(["a"])] == [1, 1]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_copy_computes_what_is_missing(open_store, is_async):
    async def later(n):
        return abs(n)

    cloudpickle = pytest.importorskip("cloudpickle")
    f = open_store(shared=True).memoize()(later if is_async else lambda n: abs(n))
    sent = pickle.loads(cloudpickle.dumps(f))
    assert [asyncio.run(sent(-2)) if is_async else sent(-2) for _ in range(2)] == [2, 2]


def test_the_package_is_imported_at_first_use():
    assert "memoize" not in python("-c", "import sys, lsmkv; print(*sys.modules)")


def test_a_dropped_store_is_closed_without_the_collector(tmp_path):
    def use():
        db = lsmkv.open(tmp_path / "db")
        return db.memoize()(lambda g: len(db) > 100)({lambda: db})

    gc.disable()
    try:
        assert [use(), use()] == [False, False]
    finally:
        gc.enable()


class Scaled:
    def __init__(self, memoize, carry):
        self.factor, self.predict = 2, memoize(carry(self))

    def __call__(self, n):
        return self.factor * n


@pytest.mark.parametrize(
    "carry",
    [lambda it: it.__call__, lambda it: functools.partial(Scaled.__call__, it), lambda it: it],
)
def test_a_deep_copy_answers_for_the_copied_object(db, carry):
    original = Scaled(db.memoize(), carry)
    assert original.predict(3) == 6
    other = copy.deepcopy(original)
    other.factor = 5
    assert [other.predict(3), original.predict(3), other.predict(3), len(db)] == [15, 6, 15, 2]
    other.predict.forget(3)
    assert len(db) == 0
