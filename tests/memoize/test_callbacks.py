"""What a view or a pool's job sets from its arguments counts. What it only reads does not."""

import pytest
from programs import check_edit, check_script, edited, python, run_main, write

import lsmkv

pytestmark = pytest.mark.one_build

F = "import lib, outer\n@memoize\ndef f(): return print('computing') or lib.setting()\n"

# It calls `view` with what came from outside: here, a number that is in no code of the user's.
SERVER = """
import contextlib, sys, lib
def serve(name): return sys.modules[name].view(WHAT)
def swap(value):
    old = lib.setting()
    lib.configure(value)
    return old
set_value = swap
def table(): return lib.settings
def fetch(key): return {"key": key}
@contextlib.contextmanager
def using(value): yield swap(value)
class Box:
    def __init__(self, k): self.k = k
    def get(self): return self.k
class Request(Box):
    def close(self): pass
"""


def served(body, head="", what="$"):
    view = "def view(k):\n" + "".join(f"    {line}\n" for line in body.split("; "))
    return {
        "app/main.py": f"{F}{head}\n{view}result = outer.serve(__name__)",
        "site-packages/outer.py": SERVER.replace("WHAT", what),
    }


def mapped(job, jobs):
    pool = "from multiprocessing.pool import ThreadPool\nwith ThreadPool(1) as pool:\n"
    main = f"{F}{job}\n{pool}    result = pool.map({jobs})[-1]"
    return {"app/main.py": main, "site-packages/outer.py": ""}


COMMANDS = {
    "a call": served("outer.swap(k); return f()"),
    "an assignment": served("lib.settings['value'] = k; return f()"),
    "an assignment through a variable": served("t = outer.table(); t['value'] = k; return f()"),
    "a value that is made from the argument": served("n = k + 1; outer.swap(n); return f()"),
    "a condition": served("if k > 2: outer.swap(1); return f()"),
    "a value that is made in a block": served(
        "if lib:;     box = outer.Box(k);     outer.swap(box.get()); return f()"
    ),
    "a block": served("with outer.using(k): return f()"),
    "a block on a stack": served(
        "with contextlib.ExitStack() as s:;     s.enter_context(outer.using(k));     return f()",
        "import contextlib",
    ),
    "a result that is not used": served("_ = outer.swap(k); return f()"),
    "a result that undoes it": served(
        "old = outer.swap(k); try: return f(); finally: outer.swap(old)"
    ),
    "a setter's result": served("old = outer.set_value(k); return f(), old"),
    "a helper": served("return g(k), f()", "def g(n):\n    outer.swap(n)\n    return 0"),
    "a helper's helper": served("return h(k), f()", "def g(n): outer.swap(n)\nh = lambda n: g(n)"),
    "a running helper": served("return g(k)", "def g(n):\n    outer.swap(n)\n    return f()"),
    "a library's object": served("outer.swap(k.get()); return f()", what="Box($)"),
    "a field of a request": served("outer.swap(k.k); return f()", what="Request($)"),
    "a job that is finished": mapped(
        "def job(k):\n    if not k: return f()\n    lib.configure(k)", "job, [$, 0]"
    ),
    "a lambda": mapped("", "lambda k: lib.configure(k) or f(), [$]"),
}

QUERIES = {
    "a read": served("row = outer.fetch(k); return f(), bool(row)"),
    "a helper's read": served(
        "row = g(k); return f(), bool(row)",
        "def g(n):\n    rows = []\n    rows.append(outer.fetch(n))\n    return rows",
    ),
    "a change to its own data": served("row = outer.fetch(k); row.clear(); return f(), row"),
    "a command that is not given the argument": served("outer.swap(1); return f()"),
    "a command that comes later": served("result = f(); outer.swap(k); return result"),
    "a request that is handed on": served("outer.fetch(k); return f()", what="Request($)"),
    "more jobs": mapped("def job(k):\n    lib.configure(1)\n    return f()", "job, range($)"),
}


@pytest.mark.parametrize("what", COMMANDS)
def test_what_a_command_is_given_counts(what, tmp_path):
    check_edit(tmp_path, COMMANDS[what], "2", "3")


@pytest.mark.parametrize("what", QUERIES)
def test_callbacks_that_differ_otherwise_share_a_result(what, tmp_path, capsys):
    with lsmkv.open(tmp_path / "db") as db:
        for value in "23":
            write(tmp_path, edited(QUERIES[what], value))
            run_main(tmp_path, db.memoize())
    assert capsys.readouterr().out == "computing\n"


POOL = """
import decimal, multiprocessing, sys, began, lsmkv
db = lsmkv.open(sys.argv[1], shared=True)
@db.memoize()
def third(): return str(decimal.Decimal(1) / 3), db.incr("computed")
def prepare(digits): decimal.getcontext().prec = digits
def job(digits):
    with decimal.localcontext(prec=digits): return third()
def read(number):
    return decimal.Decimal(number).sqrt() > 0 and third()
def main():
    with multiprocessing.get_context("START").Pool(WORKERS) as pool:
        USE
if __name__ == "__main__":
    main()
"""
STARTS = ["spawn", pytest.param("fork", marks=pytest.mark.posix("fork"))]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    "use",
    [
        "print(pool.apply(job, [$]), len(db))",
        "pool.apply(prepare, [$]); print(pool.apply(read, [1]), len(db))",
    ],
)
def test_what_a_worker_process_was_given_counts(tmp_path, start, use):
    script = POOL.replace("START", start).replace("WORKERS", "1").replace("USE", use)
    check_script(tmp_path, {"s.py": script, "began.py": "import time\nAT = time.time()"})


@pytest.mark.parametrize("start", STARTS)
def test_workers_whose_jobs_only_read_share_a_result(tmp_path, start):
    use = "print({n for _, n in pool.map(read, range($, 9), 1)})"
    script = POOL.replace("START", start).replace("WORKERS", "2").replace("USE", use)
    for value in "23":
        write(tmp_path, edited({"s.py": script, "began.py": ""}, value))
        assert python(tmp_path / "s.py", tmp_path / "db") == "{1}\n"


def test_a_job_that_is_sent_as_a_copy_counts(tmp_path):
    pytest.importorskip("cloudpickle")
    worker = "import pickle, sys; job, k = pickle.load(sys.stdin.buffer); print(job(k), end=' ')"
    script = f"""
    import decimal, subprocess, sys, cloudpickle, lsmkv
    def job(digits, path=sys.argv[1]):
        decimal.getcontext().prec = digits
        with lsmkv.open(path) as db:
            return db.memoize()(lambda: decimal.getcontext().prec)()
    subprocess.run([sys.executable, "-c", {worker!r}], input=cloudpickle.dumps((job, $)))
    print(len(lsmkv.open(sys.argv[1])))
    """
    check_script(tmp_path, {"s.py": script})


def test_the_settings_that_a_library_sends_with_a_job_count(tmp_path):
    library = """
    settings = {}
    def get(): return settings.get("k")
    def run(config, job):
        settings.update(config)
        return job()
    """
    script = """
    import multiprocessing, sys, lsmkv
    sys.path.append(sys.path[0] + "/site-packages")
    import outer
    def job():
        with lsmkv.open(sys.argv[1]) as db:
            return db.memoize()(lambda: outer.get())(), len(db)
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*pool.apply(outer.run, [{"k": $}, job]))
    """
    check_script(tmp_path, {"s.py": script, "site-packages/outer.py": library})


THREADS = """
import concurrent.futures, decimal, sys, lsmkv
def prepare(): decimal.getcontext().prec = 2
SET_UP
with lsmkv.open(sys.argv[1]) as db, concurrent.futures.ThreadPoolExecutor(2) as pool:
    f = db.memoize()(lambda _: decimal.Decimal(1) / 3)
    print(*(len(str(each)) for each in [*pool.map(f, [0, 0]), f(0)]), len(db))
"""


@pytest.mark.parametrize(
    ("set_up", "expected"),
    [
        ("decimal.getcontext().prec = 2", "30 30 4 2"),
        ("prepare()", "30 30 4 2"),
        ("decimal.Decimal(2).sqrt()", "30 30 30 1"),
    ],
)
def test_a_setting_of_the_main_thread_is_not_taken_for_that_of_others(tmp_path, set_up, expected):
    write(tmp_path, {"s.py": THREADS.replace("SET_UP", set_up)})
    assert python(tmp_path / "s.py", tmp_path / "db").strip() == expected
