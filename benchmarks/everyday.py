"""The jobs for counts, buffers and namespaces, each beside the way to do without it."""

import random

from benchmarks.data import put_batches, put_each, random_keys, time_gets, timed, value_of

LARGE_BYTES = 100_000
PASSES = 5


def count(open_db, path, size, how):
    """Count the pairs of a store of dicts, written in random order into several runs."""
    results, db = {}, open_db(path, memtable_bytes=4 << 20)
    numbers = random.Random(5).sample(range(size), size)
    values = [{"id": n, "name": f"user {n}", "score": n / 7, "tags": ["new"]} for n in numbers]
    put_batches(db, [f"user:{n}" for n in numbers], values)
    db.close()
    store = open_db(path).db
    with timed(results, "count, a key", size):
        found = store.count() if how == "count" else sum(1 for _ in getattr(store, how)())
    assert found == size
    store.close()
    return results


def buffers(open_db, path, size, how):
    """Look at the last byte of each large value: once on the reopened store, and then again."""
    results, keys, db = {}, random_keys(size), open_db(path)
    put_each(db, keys, (value_of(key, LARGE_BYTES) for key in keys))
    db.close()
    db = open_db(path)
    get = db.env.begin(buffers=True).get if how == "buffers" else getattr(db.db, how)
    random.Random(3).shuffle(keys)
    expected = [value_of(key, LARGE_BYTES)[-1] for key in keys]
    for name, passes in ("100 KB, first read", 1), ("100 KB, later reads", 10 * PASSES):
        asked = keys * passes
        with timed(results, name, len(asked)):
            found = [get(key)[-1] for key in asked]
        assert found == expected * passes
    db.close()
    return results


def namespace(open_db, path, size, named):
    """The same pairs through a namespace, or under tuple keys that the caller builds as it goes."""
    results, keys, db = {}, random_keys(size), open_db(path)
    values, store = list(map(value_of, keys)), db.db
    users = store.namespace("users")
    with timed(results, "put", size):
        if named:
            put_each(users, keys, values)
        else:
            put = store.put
            for key, value in zip(keys, values, strict=True):
                put(("users", key), value)
    store.flush()
    for _ in range(2):  # the first round checks the blocks, and the second counts
        if named:
            time_gets(results, "get", users, keys, values)
        else:
            get = store.get
            with timed(results, "get", size):
                found = [get(("users", key)) for key in keys]
            assert found == values
    with timed(results, "scan, a pair", PASSES * size):
        scans = (users.scan() if named else store.scan(prefix=("users",)) for _ in range(PASSES))
        rows = sum(1 for scan in scans for _ in scan)
    assert rows == PASSES * size
    db.close()
    return results
