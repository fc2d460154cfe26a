"""One thread puts while others get, all as fast as they can, through one handle.

A call that gives up the GIL may wait 5 ms to get it back from a thread that never does, so this
shows who waits for whom. The figures are rates: more is better.
"""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle

from benchmarks import data
from benchmarks.data import put_batches, put_each, random_keys, values_of
from benchmarks.jobs import check_kept, time_writes

SECONDS = 2
STEP = 20  # the operations between two looks at whether to stop


def beside_readers(open_db, path, count):
    """Put `count` new keys, or as many as `SECONDS` allow, into a store of a fifth as many."""
    results, old, new = {}, random_keys(count // 5), random_keys(count, seed=2)
    values, asked = values_of(new), data.sample(old, len(old))
    for readers, name in (0, "alone"), (1, "beside 1 reader"), (3, "beside 3 readers"):
        time_writes({}, "load", open_db, path, put_batches, old, values_of(old))
        db = open_db(path)
        db.put(new[0], values[0])  # starts the log, and ends lmdb's long transaction
        puts, gets, seconds = _race(db, new, values, asked, readers)
        db.close()
        check_kept(open_db, path, new[:puts], values[:puts])
        results[f"puts, {name} (a second)"] = puts / seconds
        if readers:
            results[f"gets, {name.removeprefix('beside ')} (a second)"] = gets / seconds
    return results


def _race(db, keys, values, asked, readers):
    """The puts and the gets that were done, and the seconds that they took."""
    ready, stop = threading.Barrier(readers + 2), threading.Event()

    def write():
        ready.wait()
        for first in range(0, len(keys), STEP):
            put_each(db, keys[first : first + STEP], values[first : first + STEP])
            if stop.is_set():
                break
        stop.set()
        return min(first + STEP, len(keys))

    def read(share):
        get, done = db.get, 0
        ready.wait()
        for first in cycle(range(0, len(share), STEP)):
            found = [get(key) for key in share[first : first + STEP]]
            done += len(found)
            if stop.is_set():
                assert found == list(map(data.value_of, share[first : first + STEP]))
                return done

    gc.freeze()
    with ThreadPoolExecutor(readers + 1) as pool:
        puts = pool.submit(write)
        gets = [pool.submit(read, asked[number::readers]) for number in range(readers)]
        started = time.perf_counter()
        ready.wait()
        wait([puts], SECONDS)
        stop.set()
    return puts.result(), sum(each.result() for each in gets), time.perf_counter() - started
