"""Linearizability: what several processes saw must fit one order of all their operations.

Each process records when each call began and ended, and what it returned. The check searches for an
order in which a plain dict gives the same results, and in which a call that had ended comes before
any that began later. This is the search of Wing and Gong, which skips states that it has seen.
"""

import math
import pickle
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import lsmkv

from .children import KILLED, Child, shared_number
from .processes import random_options

KEYS = "abc"
MOST_AHEAD = 8  # calls. Without a limit, a busy machine would run one process after the other.


class Call(NamedTuple):
    name: str
    key: str
    value: int
    began: int
    ended: float = math.inf  # for a call whose process was killed inside it
    result: Any = None


def swap(pairs, key):
    other = KEYS[KEYS.index(key) - 1]
    pairs[key], pairs[other] = both = pairs.get(other, 0), pairs.get(key, 0)
    return both


def on_a_store(db, name, key, value):
    if name == "swap":
        with db.transaction() as tx:
            return swap(tx, key)
    if name == "incr":
        return db.incr(key, value)
    if name == "bulk_load":
        return db.bulk_load({key: value}) and None
    if name == "scan":
        return dict(db.scan(prefix=""))
    return on_a_dict(db, name, key, value)


def on_a_dict(pairs, name, key, value):
    match name:
        case "get":
            return pairs.get(key)
        case "scan":
            return dict(pairs)
        case "put" | "bulk_load":
            pairs[key] = value
        case "setdefault":
            return pairs.setdefault(key, value)
        case "pop":
            return pairs.pop(key, None)
        case "incr":
            pairs[key] = pairs.get(key, 0) + value
            return pairs[key]
        case "swap":
            return swap(pairs, key)


WEIGHTS = {"get": 8, "scan": 3, "put": 4, "setdefault": 1, "pop": 1, "incr": 3, "swap": 2}
WEIGHTS["bulk_load"] = 0.1


def is_linearizable(histories):
    """`histories` has the calls of each process in order. Only a process's last may be unended."""
    start = (0,) * len(histories), frozenset()
    seen, stack = {start}, [start]
    while stack:
        places, state = stack.pop()
        waiting = {n: histories[n][at] for n, at in enumerate(places) if at < len(histories[n])}
        first_end = min((call.ended for call in waiting.values()), default=math.inf)
        if first_end == math.inf:
            return True
        for n, call in waiting.items():
            pairs = dict(state)
            result = on_a_dict(pairs, call.name, call.key, call.value)
            if call.began <= first_end and (result == call.result or call.ended == math.inf):
                after = (*places[:n], places[n] + 1, *places[n + 1 :]), frozenset(pairs.items())
                if after not in seen:
                    seen.add(after)
                    stack.append(after)
    return False


def record(path, file, seed, calls, done, everyone, perform, options):
    """A call is written down before it is made, and again after, so a kill loses none."""
    random = Random(seed)
    options = (
        random_options(random) | {"memtable_bytes": random.choice([4096, 4096, 64 << 10])} | options
    )
    with lsmkv.open(path, shared=True, **options) as db, open(file, "wb", buffering=0) as notes:
        for number in range(calls):
            while number > min(each[0] for each in everyone) + MOST_AHEAD:
                time.sleep(0.0002)
            (name,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
            call = Call(name, random.choice(KEYS), random.getrandbits(40), time.monotonic_ns())
            notes.write(pickle.dumps((number, call)))
            result = perform(db, *call[:3])
            call = call._replace(ended=time.monotonic_ns(), result=result)
            notes.write(pickle.dumps((number, call)))
            if random.random() < 0.2:  # so that memtables fill
                db[random.randrange(200)] = bytes(200)
            done[0] = number + 1


def calls_in(file):
    calls = {}
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), open(file, "rb") as notes:
        while True:
            number, calls[number] = pickle.load(notes)
    return list(calls.values())


def recorded_histories(seed, path, processes=4, calls=300, perform=on_a_store, **options):
    """The first process is killed on the way."""
    files = [path.with_name(f"history {n}") for n in range(processes)]
    done = [shared_number() for _ in files]
    with ExitStack() as stack:

        def start(n):
            own = f"{seed} {n}", calls if n else 10**9, done[n], done, perform, options
            return stack.enter_context(Child(lambda: record(path, files[n], *own)))

        victim, *others = children = list(map(start, range(processes)))
        last_call = Random(seed).randrange(calls)
        while done[0][0] < last_call and all(child.is_alive() for child in children):
            time.sleep(0.001)
        assert victim.kill() == KILLED, "a process ended by itself"
        done[0][0] = calls
        while any(child.is_alive() for child in others):
            assert not any(child.status for child in others), "a process failed"
            time.sleep(0.005)
        assert not any(child.wait() for child in others), "a process failed"
    with lsmkv.open(path) as db:
        now = time.monotonic_ns()
        last = Call("scan", "", 0, now, now, on_a_store(db, "scan", "", 0))
    return [*map(calls_in, files), [last]]


def history_trial(seed, path):
    histories = recorded_histories(seed, path)
    assert is_linearizable(histories), "no single order of the calls explains their results"
    calls = sorted((call for history in histories for call in history), key=lambda c: c.began)
    overlaps = sum(later.began < call.ended for call, later in pairwise(calls))
    return Counter({"calls": len(calls), "overlaps": overlaps, "kills": 1})
