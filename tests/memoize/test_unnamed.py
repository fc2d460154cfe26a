"""What a function reaches without naming it: by a string, through a library, or inside C."""

import copyreg
import sys
import warnings
from types import ModuleType, SimpleNamespace

import pytest
from programs import check_edit, check_script, edited, python, run_main, write

import lsmkv
from lsmkv.memoize import libraries
from lsmkv.memoize.homes import Homes

pytestmark = pytest.mark.one_build

PLUGIN = "K = $\ndef run(): return $\nclass Rule:\n    def run(self): return $\n"
PICKLED = b"\x80\x02csibling\nRule\n)\x81."


def program(use, head="", argument="0"):
    main = f"import lib\n{head}\n@memoize\ndef f(x):\n    {use}\nresult = f({argument})\n"
    return {"app/main.py": main, "sibling.py": PLUGIN}


def loaded(use, head="", argument="0"):
    return program(use, f"import sibling as _\ndel _\n{head}", argument)


# In each, `$` is edited from 2 to 3.
LASTING = {
    "a module in a constant": loaded("return lib.find('sibling.run')()"),
    "a module in an argument": loaded("return lib.find(x)", argument="'sibling.K'"),
    "a module in pieces": loaded("return lib.find(f'{x}.{chr(75)}')", argument="'sibling'"),
    "a module in a global table": loaded("return lib.find(T[x])", "T = ['sibling.K']"),
    "a module in a library's settings": loaded(
        "return lib.call_setting()", "lib.settings['backend'] = 'sibling.K'"
    ),
    "a module in a pickle": loaded(
        "return x[0].loads(x[1]).run()", "import pickle", f"(pickle, {PICKLED})"
    ),
    "a module beside it": program("return lib.find(f'{__package__}.{x}.K')", "", "'rules'")
    | {"app/__init__.py": "from . import rules", "app/rules.py": PLUGIN},
    "a helper beside it": program("return lib.find(x)()", "def g(): return $", "'app.main.g'"),
    "a query as an argument": program("return lib.query(x)", "K = $", "'a > @K'"),
    "a query in an argument": program("return lib.query(x[0]['q'])", "K = $", "[{'q': '@K'}]"),
    "a query in a set": program("return lib.query(min(Q))", "K, Q = $, {'@K'}"),
    "a query as a key": program("return lib.query(min(Q))", "K, Q = $, {'@K': 1}"),
    "a query in an object": program(
        "return lib.query(x.q)", "K = $\nclass A: __slots__ = 'q'\na = A()\na.q = '@K'", "a"
    ),
    "a query in a class": program("return lib.query(x.q)", "K = $\nclass A: q = '@K'", "A()"),
    "a query for a helper elsewhere": program("return g('@K')", "from sibling import g")
    | {"sibling.py": "import lib\nK = $\ndef g(q): return lib.query(q)"},
    "a query for an argument's method": program("return x.query('@K')", "K = $", "lib.Thing()"),
    "a query that names a helper": program("return lib.query(x)()", "def g(): return $", "'@g'"),
    "a query that is built": program("return lib.query(f'@K{x}')", "K0 = $"),
    "a query that is built for a method": program(
        "return x.query('@' + chr(75))", "K = $", "lib.Thing()"
    ),
    "a query for a function under another name": program(
        "return q('@k'.upper())", "K = $\nfrom lib import query as q"
    ),
    "a query that the library hands on": program("return lib.select(chr(75))", "K = $"),
    "a query for a function that is an argument": program(
        "return x('@k'.upper())", "K = $", "lib.query"
    ),
    "a module whose name is built": loaded("return lib.find('gnilbis'[::-1] + '.K')"),
    "a module whose name is built from a part": program(
        "return lib.Loader()[f'app_{x}.K']", "import app_0\ndel app_0"
    )
    | {"app_0.py": PLUGIN},
    "a module whose name is put in lower case": loaded(
        "return lib.Loader()[x.lower() + '.K']", argument="'SIBLING'"
    ),
    "a query for a method that is found by name": program(
        "return getattr(x, 'query')('@' + chr(75))", "K = $", "lib.Thing()"
    ),
    "a query for a class": program("return Query(chr(75)).value", "K = $\nfrom lib import Query"),
    "a module's data that is in no source": loaded("return lib.find('gnilbis'[::-1] + '.K')")
    | {"sibling.py": "with open(__file__ + '.txt') as it: K = it.read()", "sibling.py.txt": "$"},
    "a function's globals": program("return g.__globals__[f'K{x}']", "K0 = $\ndef g(): pass"),
    "a value among the built-ins": "__builtins__['K'] = $\nresult = memoize(lambda: K)()\n"
    "del __builtins__['K']",
    "a patched function": program("return lib.call_hook()", "lib.hook = lambda: $"),
    "a patch's global": program("return lib.call_hook()", "K = $\nlib.hook = lambda: K"),
    "a patch's arguments": program(
        "return lib.call_hook()", "lib.hook = lib.functools.partial(lambda k: k, $)"
    ),
    "a patch under a decorator": program(
        "return lib.call_hook()", "lib.hook = lib.functools.cache(lambda: $)"
    ),
    "a memoized patch": program("return lib.call_hook()", "lib.hook = memoize(lambda: $)"),
    "a patch that is new": program("return lib.call_hook()", "if $ > 2: lib.hook = lambda: 1"),
    "a patch that moves": program(
        "return lib.registry.call(2) if 2 in lib.registry.table else 0",
        "lib.registry.table[$] = lambda: 1",
    ),
    "a patched method": program("return str(lib.Thing())", "lib.Thing.size = lambda _: $"),
    "a patch on an argument's class": program(
        "return str(x)", "lib.Thing.size = lambda _: $", "lib.Thing()"
    ),
    "a patch behind an argument": program("return x()", "lib.hook = lambda: $", "lib.call_hook"),
    "a patch on a library's library": program(
        "return outer.g()", "import outer\nlib.hook = lambda: $"
    )
    | {"site-packages/outer.py": "def g():\n    import lib\n    return lib.call_hook()"},
    "a registered function": program(
        "return lib.convert(1)", "lib.convert.register(int, lambda _: $)"
    ),
    "a registered object": program(
        "return lib.registry.call(1)",
        "class A:\n    def __call__(self): return self.k\na = lib.registry.weak[1] = A()\na.k = $",
    ),
    "a subclass that a library finds": program(
        "return lib.call_plugin()", "class A(lib.Plugin):\n    def run(self): return $"
    ),
}

# These cannot be described. The key is what the warning names, and `ignore` takes.
IN_DOUBT = [
    ("import_module", program("return importlib.import_module('sibling').K", "import importlib")),
    ("import_module", loaded("return g('sibling').K", "from importlib import import_module as g")),
    ("import_module", loaded("import importlib; return importlib.import_module('sibling').K")),
    ("import_module", loaded("return x('sibling').K", "", "lib.importlib.import_module")),
    ("__import__", program("return __import__('sibling').run()")),
    ("modules", loaded("return sys.modules['sibling'].K", "import sys")),
    ("modules", loaded("return modules['sibling'].K", "from sys import modules")),
    ("modules", loaded("return getattr(sys, 'modules')['gnilbis'[::-1]].K", "import sys")),
    ("resolve_name", program("return pkgutil.resolve_name('sibling:K')", "import pkgutil")),
    ("run_module", program("return runpy.run_module('sibling')['K']", "import runpy")),
    ("loads", loaded(f"return pickle.loads({PICKLED}).run()", "import pickle")),
    ("eval", loaded("return eval('__imp' + 'ort__(\"sib\" + \"ling\").K')")),
    ("exec", program("exec('from sibling import K', names := {}); return names['K']")),
    ("G", program("return G[0]", "import ctypes\nG = ctypes.pointer(ctypes.c_int($))")),
    ("G", program("return G.copy().hexdigest(4)", "import hashlib\nG = hashlib.shake_128(b'$')")),
    ("G", program("return next(G)", "G = (n for n in range(9))\nfor _ in range($): next(G)")),
    ("G", program("return x()", "import zlib\nG = zlib.compressobj()\nG.compress(b'$')",
                  "lambda: G.copy().flush()")),
    ("G", program("return G.read()", "import _random\nclass A(_random.Random):\n"
                  "    def __getstate__(self): return 0\n"
                  "    def read(self): return self.getstate()\nG = A($)")),
]  # fmt: skip


@pytest.mark.parametrize("what", LASTING)
def test_an_edit_is_seen_and_results_last(what, tmp_path):
    check_edit(tmp_path, LASTING[what], "2", "3")


@pytest.mark.parametrize(("name", "files"), IN_DOUBT)
def test_what_is_in_doubt_lasts_for_one_process_unless_it_is_ignored(name, files, tmp_path):
    said = check_edit(tmp_path, files, "2", "3", lasts=False)
    assert len(said) == 3 and all(f"'{name}'" in each and "ignore=" in each for each in said)
    with lsmkv.open(tmp_path / "other") as db, warnings.catch_warnings(action="error"):
        for _ in range(2):
            run_main(tmp_path, db.memoize(ignore=name))
        assert len(db) <= 1


@pytest.mark.parametrize(
    ("module", "calls"),
    [
        ("'gnilbis'[::-1]", "result = f('K'), f('K'), f('K')"),
        ("'gnilbis'[::-1]", "try: f('missing')\nexcept AttributeError: result = f('K')"),
        ("'sibling'", "f('')\nimport sibling\nresult = f('K')"),
    ],
)
def test_a_module_that_is_loaded_later_counts_from_then_on(tmp_path, module, calls):
    main = f"import lib\n@memoize\ndef f(x): return x and lib.find({module} + '.' + x)\n{calls}"
    with lsmkv.open(tmp_path / "db") as db:
        sizes = []
        for value in "232":
            write(tmp_path, edited({"app/main.py": main, "sibling.py": PLUGIN}, value))
            assert run_main(tmp_path, db.memoize()) == run_main(tmp_path, lambda f: f)
            sizes.append(len(db))
    assert 0 < sizes[0] < sizes[1] == sizes[2]


def test_a_library_that_the_function_imports_may_look_up_any_global(tmp_path):
    main = "K = $\n@memoize\ndef f():\n    import lib\n    return lib.query('@' + chr(75))\n"
    with lsmkv.open(tmp_path / "db") as db:
        for value, size in ("2", 1), ("3", 2), ("2", 2):
            write(tmp_path, edited(main + "result = f(), f()", value))
            assert (run_main(tmp_path, db.memoize()), len(db)) == ((int(value),) * 2, size)


def test_a_reducer_of_the_users_hides_no_state(db, monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, SimpleNamespace, lambda _: (int, ()))
    f = db.memoize()(lambda box: box.k)
    assert [f(SimpleNamespace(k=k)) for k in (2, 3)] == [2, 3]


def test_a_patch_between_two_decorations_is_seen(tmp_path):
    source = """
    import lib
    result = []
    for k in 2, 3, 4:
        lib.registry.table[0] = lambda k=k: k
        result.append(memoize(lambda: lib.registry.call(0))())
    """
    write(tmp_path, edited(source, ""))
    with lsmkv.open(tmp_path / "db") as db:
        assert run_main(tmp_path, db.memoize()) == [2, 3, 4]


REAL = """
import codecs, copy, copyreg, json, sqlite3, sys, types, numpy, pandas, lsmkv
K = K1 = int(sys.argv[1])
json.JSONEncoder.default = lambda self, value: K
copyreg.pickle(types.SimpleNamespace, lambda value: (int, (K,)))
codecs.register_error("mine", lambda error: (str(K), error.end))
sqlite3.register_adapter(complex, lambda value: K)
numpy.set_printoptions(formatter={"int": lambda value: str(K)})
sql = sqlite3.connect(":memory:")
sql.create_function("mine", 0, lambda: K)
frame = pandas.DataFrame({"a": range(5)})
with lsmkv.open(sys.argv[2]) as db:
    memoize = db.memoize()
    print(
        memoize(lambda q: 5 - len(frame.query(q)))("a >= @K"),
        memoize(lambda df, n: 5 - len(df.query(f"a >= @K{n}")))(frame, 1),
        memoize(lambda: json.dumps(1j))(),
        memoize(lambda: copy.copy(types.SimpleNamespace()))(),
        memoize(lambda text: text.encode("ascii", "mine").decode())("\\xe9"),
        memoize(lambda: sql.execute("select ?", [1j]).fetchone()[0])(),
        memoize(lambda: sql.execute("select mine()").fetchone()[0])(),
        memoize(lambda array: str(array)[1])(numpy.arange(1)),
        len(db),
    )
"""


def test_queries_patches_and_hooks_of_real_libraries(tmp_path):
    pytest.importorskip("pandas")
    write(tmp_path, {"s.py": REAL})
    runs = [python(tmp_path / "s.py", k, tmp_path / "db", hash_seed=n) for n, k in enumerate("232")]
    assert runs == ["2 " * 8 + "8\n", "3 " * 8 + "16\n", "2 " * 8 + "16\n"]


def test_a_metaclass_that_reads_globals_costs_no_miss(tmp_path):
    pytest.importorskip("pydantic")
    script = """
    import sys, time, lsmkv, pydantic
    class Item(pydantic.BaseModel): n: int
    began = time.time()
    with lsmkv.open(sys.argv[1]) as db:
        print(db.memoize()(lambda n: Item(n=n).n)(1), len(db))
    """
    write(tmp_path, {"s.py": script})
    assert [python(tmp_path / "s.py", tmp_path / "db") for _ in range(2)] == ["1 1\n"] * 2


def test_a_symbol_that_is_the_hash_of_its_name_counts_by_that(tmp_path):
    script = """
    import sys, lsmkv
    class Symbol(int): pass  # as SQLAlchemy's are
    symbol = Symbol(hash("s$"))
    symbol.name = "s$"
    with lsmkv.open(sys.argv[1]) as db:
        print(db.memoize()(lambda: symbol.name)(), len(db))
    """
    check_script(tmp_path, {"s.py": script})


def test_a_name_that_is_built_for_numpy(tmp_path):
    script = """
    import sys, numpy, lsmkv
    M1 = [[$]]
    with lsmkv.open(sys.argv[1]) as db:
        print(db.memoize()(lambda n: int(numpy.bmat(f"M{n}")[0, 0]))(1), len(db))
    """
    check_script(tmp_path, {"s.py": script})


ORDINARY = """
import concurrent.futures, logging, queue, socket, sqlite3, ssl, sys, threading, time
import numpy, pandas, lsmkv, plots
start, log = time.time(), logging.getLogger(__name__)
handles = threading.Condition(), queue.Queue(), socket.socket(), sqlite3.connect(":memory:")
handles += concurrent.futures.ThreadPoolExecutor(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
handles += threading.local(), threading.Event(), sys.stderr
db, LIMIT = lsmkv.open(sys.argv[1]), 1

def unrelated(): return $
def helper(frame): return frame.query("a > @LIMIT")

@db.memoize()
def total(frame, city):
    log.debug(f"adding up {city} with {len(handles)}")
    log.info(f"{city}: {numpy.where(frame.fillna(LIMIT).clip(LIMIT), city, city)}")
    return int(numpy.sum(helper(frame)["a"])), db.incr("computed")

def main():
    print(*total(pandas.DataFrame({"a": range(4)}), "Oslo"), file=sys.stdout if $ else None)
main()
"""


def test_what_python_loads_during_a_call_is_not_the_users(tmp_path):
    script = """
    import sys, lsmkv
    @(db := lsmkv.open(sys.argv[1])).memoize()
    def f():
        import multiprocessing, sysconfig  # as __mp_main__ and _sysconfigdata
        return len(sysconfig.get_config_vars())
    f()
    print(len(db))
    """
    write(tmp_path, {"s.py": script})
    assert python(tmp_path / "s.py", tmp_path / "db") == "1\n"


def test_an_ordinary_script_hits_after_unrelated_edits(tmp_path):
    pytest.importorskip("pandas")
    for value in "23":
        write(tmp_path, edited({"s.py": ORDINARY, "plots.py": PLUGIN}, value))
        assert python(tmp_path / "s.py", tmp_path / "db", hash_seed=value) == "5 1\n"


def test_a_new_object_is_not_taken_for_a_dead_one_that_a_survey_met(monkeypatch):
    homes = Homes()
    for number in range(100):
        sys.modules[f"gone{number}"] = ModuleType("gone")
    monkeypatch.setattr(libraries, "_surveys", {})
    assert [*libraries.surveys_of({"string"}, set(), homes)]
    for number in range(100):
        del sys.modules[f"gone{number}"]
    assert not any(libraries.is_held(each, {"string"}, homes) for each in [{} for _ in range(5000)])
