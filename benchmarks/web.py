"""The gunicorn recipe of docs/several-writers.md, beside the same app on diskcache.

python -m benchmarks.web    requests a second, with four workers and eight clients on 127.0.0.1
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.sharing.serving import COMMANDS, PROGRAMS, serving

CLIENTS, PAGES_A_VISIT = 8, 8
RECIPE = PROGRAMS["sessions.py"]
OPENING = next(line for line in RECIPE.splitlines() if "lsmkv.open" in line)

ON_DISKCACHE = """
import diskcache

class Cache(diskcache.Cache):
    def put(self, key, value, ttl):
        self.set(key, value, expire=ttl)

    def incr(self, key, ttl):  # its own takes no expiry, and this costs one write too
        if (count := super().incr(key, retry=True)) == 1:
            self.touch(key, ttl)
        return count

db = Cache("sessions.db", sqlite_synchronous=0, eviction_policy="none")
"""

# The same app with nothing on disk, and so with no store to blame: the most that any could serve.
ON_NOTHING = """
class Nothing:
    put = touch = delete = incr = lambda *_, **__: 0
    get = lambda *_: {"user": "ann"}

db = Nothing()
"""

APPS = {
    "lsmkv": RECIPE,
    "diskcache": RECIPE.replace(OPENING, ON_DISKCACHE),
    "no store": RECIPE.replace(OPENING, ON_NOTHING),
}


def visit(server):
    """Log in, ask for some pages, and log out. Returns the time that each request took."""
    seconds, cookie = [], ""
    pages = [("GET", "/me")] * PAGES_A_VISIT
    for method, path in ("POST", "/login/ann"), *pages, ("POST", "/logout"):
        began = time.perf_counter()
        reply = server.ask(method, path, cookie)
        seconds.append(time.perf_counter() - began)
        assert reply.value == ({} if path == "/logout" else {"user": "ann"}), reply
        cookie = reply.cookie or cookie
    return seconds


def measure(code, visits):
    """Requests a second, and the milliseconds within which 99 in 100 were answered."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CLIENTS) as clients:
        Path(folder, "sessions.py").write_text(code, encoding="utf-8")
        with serving(COMMANDS[0], folder, REQUESTS_AN_HOUR=str(10**9)) as server:
            list(clients.map(visit, [server] * 100))  # until all workers have started
            began = time.perf_counter()
            seconds = [each for one in clients.map(visit, [server] * visits) for each in one]
            rate = len(seconds) / (time.perf_counter() - began)
    return rate, 1000 * statistics.quantiles(seconds, n=100)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--visits", type=int, default=300, help="of ten requests each")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    results = {name: [] for name in APPS}
    for _ in range(options.rounds):
        for name, code in APPS.items():
            results[name].append(measure(code, options.visits))
    print("| | requests a second | 99 in 100 within (ms) |\n|---|--:|--:|")
    for name, rounds in results.items():
        rate, slow = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {rate:,.0f} | {slow:.0f} |")


if __name__ == "__main__":
    main()
