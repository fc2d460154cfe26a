"""The environment, the command line and the working directory count, whoever reads them."""

import pytest
from programs import STANDARD, check_runs, python, write

pytestmark = pytest.mark.one_build

LIBRARY = """
import os, sys, warnings
AT_IMPORT, options = os.environ.get("k".upper()), []
def at_import(): return AT_IMPORT
def by_prefix(): return [value for name, value in os.environ.items() if name == chr(75)]
class Settings:
    def __getattr__(self, name): return os.environ[name.upper()]
def where(): return os.getcwd()
def is_strict():
    try: warnings.warn("careful", FutureWarning)
    except FutureWarning: return True
def _words(): return sys.argv[2:]
def start(): options.extend(_words())
class Options:
    def __init__(self, **more): self.words = self._parse(None, **more)
    def _parse(self, _): return _words()
def first(): return options[0]
"""

PARSED = """import argparse
def start():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs=2)
    random.seed(parser.parse_args().words[1])
start()"""


def script(folder, set_up, use, options=""):
    head = "import sys; sys.path.append(sys.path[0] + '/site-packages')"
    text = STANDARD.replace("SET_UP", set_up).replace("USE", use)
    text = text.replace("memoize()", f"memoize({options})")
    write(folder, {"s.py": head + text, "site-packages/lib.py": LIBRARY})
    return folder / "s.py", folder / "db"


def check_variable(command, monkeypatch, name, template="{}"):
    def run(value):
        monkeypatch.setenv(name, template.format(value))
        return python(*command)

    check_runs(map(run, "232"))


@pytest.mark.parametrize(
    ("set_up", "use"),
    [
        ("", "os.environ['K']"),
        ("", "os.environ.get('K', sys)"),
        ("", "os.getenv('K')"),
        ("from os import getenv as get", "get('K')"),
        ("", "os.environ['k'.upper()]"),
        ("", "os.path.expandvars('a/$K')"),
        ("from os.path import expandvars as fill", "fill('$' + chr(75))"),
        ("random.seed(os.environ['K'])", "random.random()"),
        ("import lib", "lib.by_prefix()"),
        ("import lib", "lib.at_import()"),
    ],
)
def test_a_variable_counts(tmp_path, monkeypatch, set_up, use):
    check_variable(script(tmp_path, set_up, use), monkeypatch, "K")


@pytest.mark.posix("the environment that a process began with")
@pytest.mark.parametrize(
    "set_up",
    [
        "random.seed(os.environ.pop('K'))",
        "import lib\nrandom.seed(lib.by_prefix()[0])\nos.environ[chr(75)] = ''",
    ],
)
def test_so_does_one_that_was_changed_after_it_was_read(tmp_path, monkeypatch, set_up):
    check_variable(script(tmp_path, set_up, "random.random()"), monkeypatch, "K")


@pytest.mark.posix("TZ and HOME")
@pytest.mark.parametrize(
    ("name", "template", "set_up", "use"),
    [
        ("TZ", "UTC+{}", "import datetime", "datetime.datetime.fromtimestamp(0).hour"),
        ("HOME", "/{}", "import pathlib", "str(pathlib.Path.home())"),
        ("HOSTNAME", "{}", "import lib", "lib.Settings().hostname"),
        ("SHLVL", "{}", "", "os.environ['SHLVL']"),
        ("SHLVL", "{}", "", "os.environ['shlvl'.upper()]"),
    ],
)
def test_so_do_those_of_the_system(tmp_path, monkeypatch, name, template, set_up, use):
    check_variable(script(tmp_path, set_up, use), monkeypatch, name, template)


def test_the_settings_that_flask_reads_count(tmp_path, monkeypatch):
    pytest.importorskip("flask")
    factory = "def make():\n    app = flask.Flask('a')\n    app.config.from_prefixed_env()\n"
    set_up = f"import flask\n{factory}    return app\nmake().app_context().push()"
    command = script(tmp_path, set_up, "flask.current_app.config['RATE']")
    check_variable(command, monkeypatch, "FLASK_RATE")


@pytest.mark.parametrize(
    ("name", "use", "options"),
    [
        ("K", "os.environ['PATH'] == os.getenv('PATH') == os.environ.get('PATH', '')", ""),
        ("K", "bool(json.dumps(1))", ""),
        ("SSH_TTY", "bool(lib.AT_IMPORT or 1)", ""),
        ("INVOCATION_ID", "bool(lib.AT_IMPORT or 1)", ""),
        ("RUN", "bool(lib.AT_IMPORT or 1)", "ignore='RUN'"),
        ("RUN", "bool(lib.AT_IMPORT or 1)", "ignore='environ'"),
    ],
)
def test_a_variable_that_sets_nothing_costs_no_miss(tmp_path, monkeypatch, name, use, options):
    command = script(tmp_path, "import lib", use, options)
    for value in "12":
        monkeypatch.setenv(name, value)
        assert python(*command, hash_seed=value) == "True 1\n"


@pytest.mark.parametrize(
    ("set_up", "use"),
    [
        ("", "sys.argv[2]"),
        (PARSED, "random.random()"),
        ("import lib\nlib.start()", "lib.first()"),
        ("import lib\nfrom lib import start as go\ngo()", "lib.first()"),
        ("import lib\ndef main(): lib.start()\nmain()", "lib.first()"),
        ("import lib", "lib.start() or lib.first()"),
        ("import lib", "lib.Options().words"),
    ],
)
def test_the_command_line_counts(tmp_path, set_up, use):
    command = script(tmp_path, set_up, use)
    check_runs(python(*command, value) for value in "232")


def test_one_that_nothing_reads_costs_no_miss(tmp_path):
    command = script(tmp_path, "import lib\nlib.by_prefix()", "lib.by_prefix()")
    assert [python(*command, value) for value in "12"] == ["[] 1\n"] * 2


@pytest.mark.parametrize("use", ["click.get_current_context().params", "options()"])
def test_the_command_line_counts_for_a_function_that_asks_click(tmp_path, use):
    main = f"""
    import click, lsmkv
    @click.pass_context
    def options(context): return context.params
    @click.command()
    @click.argument("path")
    @click.argument("k")
    def main(path, k):
        with lsmkv.open(path) as db:
            print(db.memoize()(lambda: {use}["k"])(), len(db))
    main()
    """
    write(tmp_path, {"s.py": main})
    check_runs(python(tmp_path / "s.py", tmp_path / "db", value) for value in "232")


def test_the_options_of_python_for_warnings_count(tmp_path):
    command = script(tmp_path, "import lib", "lib.is_strict()")
    check_runs(python(f"-W{it}::FutureWarning", *command) for it in ("ignore", "error", "ignore"))


@pytest.mark.parametrize(
    ("use", "options", "results"),
    [
        ("os.path.abspath('a')", "", "122"),
        ("lib.where()", "", "122"),
        ("lib.where()", "ignore='cwd'", "111"),
        ("json.dumps(1)", "", "111"),
    ],
)
def test_the_working_directory_counts_for_paths(tmp_path, monkeypatch, use, options, results):
    command, sizes = script(tmp_path, "import lib", use, options), ""
    for name in "232":
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        sizes += python(*command).split()[-1]
    assert sizes == results
