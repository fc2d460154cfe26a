"""A mixed load on several threads. Memory, open files and disk use must level off."""

import os
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from random import Random

import lsmkv

KEYS_EACH, QUEUE_LENGTH = 20_000, 1000
PARTS = 10
GROWTH_ALLOWED = 1.25


def overwrite(db, random, owner):
    """Each thread has keys of its own, so that it knows what they must hold."""
    held = {}
    while True:
        number, choice = random.randrange(KEYS_EACH), random.random()
        assert db.get((owner, number)) == held.get(number)
        if choice < 0.9:
            db[owner, number] = held[number] = random.randbytes(random.randint(0, 200))
        elif choice < 0.999:
            db.delete((owner, number))
            held.pop(number, None)
        else:
            db.delete_range(start=(owner, number), stop=(owner, number + 20))
            for gone in range(number, number + 20):
                held.pop(gone, None)
        yield


def queue_and_cache(db, random):
    for number in count():
        with db.transaction() as tx:
            tx["queue", number] = random.randbytes(100)
            tx.delete(("queue", number - QUEUE_LENGTH))
        db.put(("cache", random.randbytes(8)), random.randbytes(100), ttl=1)
        if number % 1000 == 0:
            db.sync()
        yield


def scan(db, random, path):
    while True:
        with db.snapshot() if random.random() < 0.9 else lsmkv.open(path, readonly=True) as moment:
            numbers = [number for (_, number), _ in moment.scan(prefix=("queue",))]
        end = numbers[-1] + 1 if numbers else 0
        assert numbers == list(range(max(end - QUEUE_LENGTH, 0), end))
        time.sleep(0.01)
        yield


def measure(path):
    """Windows has neither `resource` nor /dev/fd, so two of these are not measured there."""
    disk_bytes = 0
    for entry in os.scandir(path):
        with suppress(FileNotFoundError):
            disk_bytes += entry.stat().st_size
    uses = {"Python allocations": sys.getallocatedblocks(), "disk KiB": disk_bytes // 1024}
    if sys.platform == "win32":
        return uses | {"peak memory KiB": 0, "open files": 0}
    import resource

    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return uses | {
        "peak memory KiB": peak_memory // (1024 if sys.platform == "darwin" else 1),
        "open files": len(os.listdir("/dev/fd")),
    }


def mean_use(path, seconds, threads):
    totals, samples, end = Counter(), 0, time.monotonic() + seconds
    while time.monotonic() < end:
        for failed in wait(threads, timeout=0.1).done:
            failed.result()
        totals.update(measure(path))
        samples += 1
    return {name: total // samples for name, total in totals.items()}


def soak_trial(seed, path, seconds):
    """Prints the mean use in each tenth of the time. The last three may not outgrow the middle."""
    done, parts = threading.Event(), []

    def drive(load):
        return next(steps for steps, _ in enumerate(load) if done.is_set())

    with lsmkv.open(path, memtable_bytes=1 << 20) as db, ThreadPoolExecutor(4) as pool:
        loads = [
            overwrite(db, Random(seed), "a"),
            overwrite(db, Random(seed + 1), "b"),
            queue_and_cache(db, Random(seed + 2)),
            scan(db, Random(seed + 3), path),
        ]
        threads = [pool.submit(drive, load) for load in loads]
        try:
            for _ in range(PARTS):
                parts.append(mean_use(path, seconds / PARTS, threads))
                print(parts[-1], flush=True)
        finally:
            done.set()
    for name in parts[0]:
        middle, last = (sum(part[name] for part in three) for three in (parts[3:6], parts[-3:]))
        assert last <= middle * GROWTH_ALLOWED, f"{name} still grows"
    return Counter(seconds=seconds, steps=sum(thread.result() for thread in threads))
