"""The user's own set-up of a library counts, and the rest of the script does not."""

import pytest
from programs import check_edit, edited, python, run_main, write

import lsmkv

F = "import lib\n@memoize\ndef f(n=0): return lib.setting()\n"


def after(set_up, **modules):
    return {"app/main.py": f"{F}{set_up}\nresult = f()"} | {
        f"{name}.py": text for name, text in modules.items()
    }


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
    "a library behind an argument": "import lib\nlib.configure($)\n"
    "result = memoize(lambda g: g())(lib.setting)",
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
    "the clock and the log": "import logging, time\nstart = time.time()\n"
    "logging.getLogger('app').debug('%s', start)\nresult = f()",
}


@pytest.mark.parametrize("what", SET_UPS)
def test_an_edit_of_the_set_up_is_seen(what, tmp_path):
    check_edit(tmp_path, SET_UPS[what], "2", "3")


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


STANDARD = """
import abc, csv, decimal, mimetypes, random, sqlite3, string, sys, lsmkv
class Base(abc.ABC): pass
sql = sqlite3.connect(":memory:")
SET_UP
with lsmkv.open(sys.argv[1]) as db:
    print(db.memoize()(lambda: USE)(), len(db))
"""


@pytest.mark.parametrize(
    ("set_up", "use"),
    [
        ("random.seed($)", "random.random()"),
        ("decimal.getcontext().prec = $", "str(decimal.Decimal(1) / 3)"),
        ("csv.register_dialect('d', delimiter='$')", "next(csv.reader(['a2b3c'], 'd'))"),
        ("mimetypes.add_type('a/$', '.zz')", "mimetypes.guess_type('a.zz')"),
        ("string.punctuation += '$'", "string.punctuation"),
        ("Base.register({2: int, 3: str}[$])", "isinstance(1, Base)"),
        ("sql.execute('create table t as select $')", "[*sql.execute('select * from t')]"),
    ],
)
def test_the_set_up_of_standard_modules(tmp_path, set_up, use):
    check_script(tmp_path, {"s.py": STANDARD.replace("SET_UP", set_up).replace("USE", use)})


def check_script(folder, files, values="232"):
    runs = []
    for seed, value in enumerate(values):
        write(folder, edited(files, value))
        runs.append(python(folder / "s.py", folder / "db", hash_seed=seed).rsplit(maxsplit=1))
    (first, one), (second, two), again = runs
    assert first != second and int(one) < int(two) and again == [first, two]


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
