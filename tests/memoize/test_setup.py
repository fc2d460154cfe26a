"""The user's own set-up of a library counts, and the rest of the script does not."""

import subprocess
import sys

import pytest
from programs import STANDARD, check_edit, check_runs, check_script, edited, python, run_main, write

import lsmkv

pytestmark = pytest.mark.one_build

F = "import lib\n@memoize\ndef f(n=0): return lib.setting()\n"


def after(set_up, **modules):
    return {"app/main.py": f"{F}{set_up}\nresult = f()"} | {
        f"{name}.py": text for name, text in modules.items()
    }


def installed(changing):
    """`lib` requires `outer`, and the release of one of them changes."""
    files = {"app/main.py": f"{F}result = f()", "site-packages/outer.py": "K = $"}
    files["site-packages/lib.py"] = "from outer import K\ndef setting(): return K"
    for name, needs in ("lib", "Requires-Dist: outer (>=1)\n"), ("outer", ""):
        folder = f"site-packages/{name}-1.dist-info"
        version = "$" if name == changing else "1"
        files[f"{folder}/METADATA"] = f"Name: {name}\nVersion: {version}\n{needs}"
        files[f"{folder}/RECORD"] = f"{name}.py,,"
    return files


SERVER = """
hooks = []
on_start = hooks.append
class App:
    def __init_subclass__(cls): hooks.append(lambda: cls().ready())
def start():
    while hooks: hooks.pop()()
def serve(name): return __import__("sys").modules[name].view()
def load(name): __import__(name).ready()
"""

# In each, `$` is edited from 2 to 3.
SET_UPS = {
    "a call": after("lib.configure($)"),
    "an assignment": after("lib.settings['value'] = $"),
    "a global": after("K = $\nlib.configure(K)"),
    "a global that is assigned again": after("k = $\nlib.configure(k)\nk = 0"),
    "a list that is emptied": after("L = []\nL.append($)\nlib.configure(L[0])\nL.clear()"),
    "a table's entry": after("T = {}\nT.update(k=$)\nlib.configure(T.get('k'))"),
    "another name for a library's dict": after("s = lib.settings\ns.update(value=$)"),
    "a name that is deleted": after("from lib import configure\nconfigure($)\ndel configure"),
    "setattr": after("setattr(lib, 'settings', {'value': $})"),
    "a condition": after("if $ > 2: lib.configure(1)"),
    "a loop": after("for k in range($): lib.configure(k)"),
    "a helper": after("def g(): lib.configure($)\ndef h(): g()\nh()"),
    "a helper's argument": after("def g(k):\n    import lib\n    lib.configure(k)\ng($)"),
    "a helper that is given the library": after("def g(it): it.configure($)\ng(lib)"),
    "a method": after(
        "class A:\n    def go(self): lib.configure(self.k)\na = A()\na.k = $\na.go()"
    ),
    "a constructor": after("class A:\n    def __init__(self): lib.configure($)\nA()"),
    "another module": after("import sibling", sibling="import lib\nlib.configure($)"),
    "another library": after("import outer\nouter.theme($)")
    | {"site-packages/outer.py": "import lib\ndef theme(k): lib.configure(k)"},
    "a running main": F + "def main(k):\n    lib.configure(k)\n    return f()\nresult = main($)",
    "a running coroutine": F + "import asyncio\nasync def main():\n    lib.configure($)\n"
    "    return f()\nresult = asyncio.run(main())",
    "an earlier turn of a running loop": F
    + "for k in $, 0:\n    if not k: result = f()\n    lib.configure(k)",
    "an argument of a running helper": F + "def g(_): return f()\nresult = g(lib.configure($))",
    "an earlier part of the statement": F + "result = lib.configure($), f()",
    "a condition that is written after the call": F + "result = f() if [lib.configure($)] else 0",
    "a comprehension": F + "result = [f() for _ in [lib.configure($)]]",
    "a value that is being unpacked": F + "def g(it):\n    lib.configure(len(it))\n"
    "    return f()\n[result] = map(g, [lib.Row([0] * $)])",
    "a library behind an argument": "import lib\nlib.configure($)\n"
    "result = memoize(lambda g: g())(lib.setting)",
    "a loop whose helper skips a turn": F + "def g(k): return k or f()\n"
    "for k in $, 0:\n    result = g(k)\n    lib.configure(k)",
    "a loop whose inner loop was empty": F + "for ns in [], [0]:\n"
    "    for n in ns: result = f(n)\n    lib.configure($)",
    "a loop over functions": F + "for g in int, f:\n    result = g()\n    lib.configure($)",
    "a loop that decorates in each turn": "import lib\nfor _ in range($):\n"
    "    result = memoize(lambda: lib.setting())()\n    lib.configure((lib.setting() or 0) + 1)",
    "a running callback": {
        "app/main.py": f"{F}import outer\ndef view():\n    lib.configure($)\n    return f()\n"
        "result = outer.serve(__name__)",
        "site-packages/outer.py": SERVER,
    },
    "a running memoized function": F + "@memoize\ndef g(k):\n    lib.configure(k)\n"
    "    return f()\nresult = g($)",
    "a thread": after(
        "import threading\ndef g(k): lib.configure(k)\n"
        "thread = threading.Thread(target=g, args=[$])\nthread.start()\nthread.join()"
    ),
    "a partial": after("import functools\ng = functools.partial(lib.configure, $)\ng()"),
    "a hook under a decorator": after(
        "import outer\n@outer.on_start\ndef hook(): lib.configure($)\nouter.start()"
    )
    | {"site-packages/outer.py": SERVER},
    "a hook in a subclass": after(
        "import outer\nclass A(outer.App):\n    def ready(self): lib.configure($)\nouter.start()"
    )
    | {"site-packages/outer.py": SERVER},
    "a hook that is found by name": after(
        "import outer\nouter.load('sibling')",
        sibling="import lib\ndef ready(): lib.configure($)",
    )
    | {"site-packages/outer.py": SERVER},
    "settings that are named by a string": after(
        "lib.configure(lib.find('sibling.Prod').k)", sibling="class Prod: k = $"
    ),
    "a call beside a proxy that is not bound": after(
        "class Proxy:\n    __dict__ = property(lambda _: 1 / 0)\n    def go(self): pass\n"
        "proxy = Proxy()\nproxy.go()\nlib.configure($)"
    ),
    "an import alone": after("import outer.v$")
    | {f"site-packages/outer/v{k}.py": f"import lib\nlib.configure({k})" for k in (2, 3)},
    "a release of the library": installed("lib"),
    "a release of a library that it requires": installed("outer"),
    "a module that a library holds": {
        "sibling.py": "K = $",
        "app/main.py": "import lib, outer\nlib.load('sibling')\n"
        "result = memoize(lambda: outer.k())()",
        "site-packages/outer.py": "import lib\ndef k(): return lib.settings['module'].K",
    },
}

UNRELATED = {
    "another call": "f($)\nresult = f()",
    "another call in main": "def main():\n    lib.configure(1)\n    f($)\n    return f()\n"
    "result = main()",
    "another function": "def g(): return lib.configure($)\nresult = f()",
    "another function that is called": "def g(): return $\nstr(g())\nresult = f()",
    "what comes later": "result = f()\nlib.configure($)",
    "a longer loop": "for n in range($):\n    lib.configure(1)\n    result = f()",
    "a longer loop around a helper": "def g(n):\n    lib.configure(1)\n    return f(n)\n"
    "for n in range($):\n    result = g(0)\n    lib.configure(1)",
    "a longer loop around another": "for n in range($):\n    for _ in 0, 1: result = f()\n"
    "    lib.configure(1)",
    "another memoized function": "@memoize\ndef g(): return lib.configure($)\nresult = f()",
    "a date": "import datetime\ndatetime.date(2000, 1, $)\nresult = f()",
    "the clock and the log": "import logging, time\nstart = time.time()\n"
    "logging.getLogger('app').debug('%s', start)\nresult = f()",
}


@pytest.mark.parametrize("what", SET_UPS)
def test_an_edit_of_the_set_up_is_seen(what, tmp_path):
    check_edit(tmp_path, SET_UPS[what], "2", "3")


def test_set_up_that_cannot_be_searched_makes_results_last_for_one_process(tmp_path):
    odd = "class Odd(type):\n    __mro__ = property(lambda _: 1 / 0)\n"
    files = after(odd + "class A(metaclass=Odd): pass\nA()\nlib.configure($)")
    assert all(
        "ZeroDivisionError" in it for it in check_edit(tmp_path, files, "2", "3", lasts=False)
    )


@pytest.mark.parametrize(
    ("make", "read", "lasts"),
    [
        ("G = zlib.compressobj()\nG.compress(b'$')", "G.copy().flush()", True),
        ("G = (n for n in [$, 0])", "next(G)", False),
    ],
)
def test_state_in_c_counts_by_its_steps_if_the_function_uses_its_library(
    tmp_path, make, read, lasts
):
    main = f"import zlib, lib\n{make}\ndef g(): lib.configure({read})\ng()\n"
    main += "result = memoize(lambda: zlib and lib.setting())()"
    check_edit(tmp_path, main, "2", "3", lasts)


@pytest.mark.parametrize("what", UNRELATED)
def test_other_edits_cost_no_miss(what, tmp_path, capsys):
    head = "import lib\nlib.configure(1)\n@memoize\n"
    head += "def f(n=0): return print(n, end='') or lib.setting()\n"
    with lsmkv.open(tmp_path / "db") as db:
        for value in "23":
            write(tmp_path, edited(head + UNRELATED[what], value))
            assert run_main(tmp_path, db.memoize()) == 1
    assert capsys.readouterr().out.count("0") == 1


@pytest.mark.parametrize("edited_file", ["s.py", "seeds.py"])
def test_a_file_that_is_edited_while_it_runs_is_not_taken_for_what_ran(tmp_path, edited_file):
    script = """
    import pathlib, random, sys, warnings, lsmkv, seeds
    warnings.simplefilter("ignore")
    memoize = lsmkv.open(sys.argv[1]).memoize()
    def edit(path=pathlib.Path(__file__).with_name(sys.argv[2])):
        path.write_text(path.read_text().replace("seed(" + "2", "seed(" + "3"))
    SEED
    edit()
    print(memoize(lambda: random.random())())
    """
    files = {"s.py": script, "seeds.py": "import random\nSEED"}
    for name, text in files.items():
        write(tmp_path, {name: text.replace("SEED", "random.seed(2)" * (name == edited_file))})
    first, second = (python(tmp_path / "s.py", tmp_path / "db", edited_file) for _ in range(2))
    assert first != second


def test_nor_is_one_that_is_edited_before_memoize_is_imported(tmp_path):
    script = """
    import pathlib, random, sys, time, warnings, seeds
    warnings.simplefilter("ignore")
    time.sleep(0.03)  # a file's time has coarse steps
    pathlib.Path(__file__).with_name("seeds.py").write_text("import random; random.seed(3)")
    import lsmkv
    print(lsmkv.open(sys.argv[1]).memoize()(lambda: random.random())())
    """
    write(tmp_path, {"s.py": script, "seeds.py": "import random; random.seed(2)"})
    command = tmp_path / "s.py", tmp_path / "db"
    assert python(*command) != python(*command)


@pytest.mark.posix("fork")
def test_nor_is_one_that_is_edited_before_a_worker_is_forked(tmp_path):
    script = """
    import decimal, os, pathlib, sys, time, warnings, lsmkv, digits
    warnings.simplefilter("ignore")
    f = lsmkv.open(sys.argv[1], shared=True).memoize()(lambda: decimal.getcontext().prec)
    path = pathlib.Path(__file__).with_name("digits.py")
    path.write_text(path.read_text().replace("2", "3"))
    time.sleep(0.03)
    os.wait() if os.fork() else print(f())
    """
    write(tmp_path, {"s.py": script, "digits.py": "import decimal; decimal.getcontext().prec = 2"})
    assert [python(tmp_path / "s.py", tmp_path / "db") for _ in range(2)] == ["2\n", "3\n"]


@pytest.mark.parametrize(
    ("set_up", "use"),
    [
        ("random.seed($)", "random.random()"),
        ("decimal.getcontext().prec = $", "str(decimal.Decimal(1) / 3)"),
        ("csv.register_dialect('d', delimiter='$')", "next(csv.reader(['a2b3c'], 'd'))"),
        ("mimetypes.add_type('a/$', '.zz')", "mimetypes.guess_type('a.zz')"),
        ("string.punctuation += '$'", "string.punctuation"),
        ("Base.register({2: int, 3: str}[$])", "isinstance(1, Base)"),
        ("json.JSONEncoder.item_separator = '$'", "json.dumps([0, 0])"),
        ("def g(): json.JSONEncoder.item_separator = '$'\ng()", "json.dumps([0, 0])"),
        ("logging.addLevelName(5, 'L$')", "logging.getLevelName(5)"),
        ("sys.setrecursionlimit($000)", "sys.getrecursionlimit()"),
        ("os.environ['K'] = '$'", "os.path.expandvars('\\x24K')"),
        ("sql.execute('create table t as select $')", "[*sql.execute('select * from t')]"),
    ],
)
def test_the_set_up_of_standard_modules(tmp_path, set_up, use):
    check_script(tmp_path, {"s.py": STANDARD.replace("SET_UP", set_up).replace("USE", use)})


GROUP = """
import random, click, lsmkv
@click.group()
@click.option("--seed", envvar="SEED")
def cli(seed): random.seed(seed)
@cli.command()
@click.argument("path")
def go(path):
    with lsmkv.open(path) as db:
        print(db.memoize()(lambda: random.random())(), len(db))
cli()
"""


@pytest.mark.parametrize("is_an_option", [True, False])
def test_what_a_finished_command_was_given_counts(tmp_path, monkeypatch, is_an_option):
    write(tmp_path, {"s.py": GROUP})

    def run(value):
        monkeypatch.setenv("SEED", "0" if is_an_option else value)
        return python(tmp_path / "s.py", *["--seed", value] * is_an_option, "go", tmp_path / "db")

    check_runs(map(run, "232"))


TESTS = """
import pathlib, random, pytest, lsmkv
SET_UP
def test_it(request):
    with lsmkv.open(request.path.with_name("db")) as db:
        result = db.memoize()(lambda: random.random())()
        request.path.with_name("out").write_text(f"{result} {len(db)}")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "set_up",
    [
        "def setup_module(): random.seed($)",
        "@pytest.fixture(params=[$], autouse=True)\ndef seed(request): random.seed(request.param)",
    ],
)
def test_the_hooks_and_fixtures_of_pytest_count(tmp_path, set_up):
    def run(value):
        write(tmp_path, {"test_it.py": TESTS.replace("SET_UP", set_up.replace("$", value))})
        python("-m", "pytest", "-p", "no:cacheprovider", tmp_path)
        return (tmp_path / "out").read_text()

    check_runs(map(run, "232"))


@pytest.mark.slow
def test_so_do_the_parameters_of_a_test(tmp_path):
    test = """
    import decimal, pytest, lsmkv
    @pytest.mark.parametrize("digits", [2, 3])
    def test_it(request, digits):
        decimal.getcontext().prec = digits
        with lsmkv.open(request.path.with_name("db")) as db:
            assert db.memoize()(lambda: decimal.getcontext().prec)() == digits
    """
    write(tmp_path, {"test_it.py": test})
    assert "2 passed" in python("-m", "pytest", "-p", "no:cacheprovider", tmp_path)


def test_a_script_with_a_very_long_expression_can_memoize(tmp_path):
    script = STANDARD.replace("SET_UP", "n = 0" + " + 1" * 1500).replace("USE", "n + $")
    check_script(tmp_path, {"s.py": script})


def test_the_limits_of_python_count(db):
    def digits():
        try:
            return len(str(10**700))
        except ValueError:
            return 0

    limit, before = sys.get_int_max_str_digits(), db.memoize()(digits)()
    try:
        sys.set_int_max_str_digits(640)
        assert (before, db.memoize()(digits)()) == (701, 0)
    finally:
        sys.set_int_max_str_digits(limit)


SEEDED = STANDARD.replace("SET_UP", "random.seed($)").replace("USE", "random.random()")


def test_the_set_up_in_a_command(tmp_path):
    check_runs(python("-c", SEEDED.replace("$", k), tmp_path) for k in "232")


def test_the_set_up_of_a_script_under_a_profiler(tmp_path):
    check_script(tmp_path, {"s.py": SEEDED}, "-m", "cProfile", "-o", tmp_path / "profile")


@pytest.mark.parametrize("flags", [[], ["-i"]])
def test_results_last_for_one_process_if_the_set_up_has_no_source(tmp_path, flags):
    script = SEEDED.replace("Base(abc.ABC): pass", "Base(abc.ABC): pass\n") + "\n"
    command = [sys.executable, *flags, "-", tmp_path]
    runs = [
        subprocess.run(command, input=script.replace("$", k), capture_output=True, text=True)
        for k in "23"
    ]
    assert len({run.stdout.split()[0] for run in runs}) == 2
    assert all("'__main__', which has no source file" in run.stderr for run in runs)


def test_the_initializer_of_a_spawned_worker_counts(tmp_path):
    script = """
    import multiprocessing, random, sys, lsmkv
    def start(seed): random.seed(seed)
    def job():
        with lsmkv.open(sys.argv[1]) as db:
            return db.memoize()(lambda: random.random())(), len(db)
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1, start, [$]) as pool:
            print(*pool.apply(job))
    """
    check_script(tmp_path, {"s.py": script})


NOTEBOOK = """
import sys, lsmkv
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(user_ns={"db": (db := lsmkv.open(sys.argv[1]))})
for cell in CELLS:
    shell.run_cell(cell, store_history=True).raise_error()
print(shell.user_ns["result"], len(db))
"""
CALL = "result = db.memoize()(lambda: decimal.getcontext().prec)()"


@pytest.mark.parametrize(
    "set_up",
    ["['decimal.getcontext().prec += 1'] * $", "['%%capture\\ndecimal.getcontext().prec = $']"],
)
def test_a_cell_counts_each_time_that_it_runs_and_under_a_magic(tmp_path, monkeypatch, set_up):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = f"['import decimal'] + {set_up} + [{CALL!r}]"
    scripts = (NOTEBOOK.replace("CELLS", cells.replace("$", k)) for k in "232")
    check_runs(python("-c", script, tmp_path / "db") for script in scripts)


DJANGO = {
    "s.py": """
        import os, sys, django, lsmkv
        os.environ["DJANGO_SETTINGS_MODULE"] = "conf"
        django.setup()
        from django.urls import reverse
        from django.utils import timezone
        from shop.models import Item
        reverse("a")
        with lsmkv.open(sys.argv[1]) as db:
            use = lambda: (Item().price, reverse("a"), timezone.get_default_timezone_name())
            print(db.memoize()(use)(), len(db))
        """,
    "conf.py": "INSTALLED_APPS, ROOT_URLCONF, TIME_ZONE = ['shop'], 'urls', 'Etc/GMT+1'",
    "urls.py": "from django.urls import path\nfrom django.views import View\n"
    "urlpatterns = [path('1/', View.as_view(), name='a')]",
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\n"
    "class Item(models.Model):\n    price = models.IntegerField(default=1)",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conf.py", "urls.py", "shop/models.py"])
def test_the_settings_urls_and_models_of_django(tmp_path, name):
    pytest.importorskip("django")
    check_script(tmp_path, DJANGO | {name: DJANGO[name].replace("1", "$")})
