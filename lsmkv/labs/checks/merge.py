"""The checks of the merge lab."""

from collections.abc import Iterable, Iterator
from functools import total_ordering
from itertools import combinations, product
from typing import Any

from lsmkv.labs.checks import Lab, Task
from lsmkv.labs.results import Measurement
from lsmkv.labs.stores import open_store, runs_of, shuffled_keys, timed
from lsmkv.labs.student import Call, Named, Student

Run = list[tuple[Any, Any]]

# In neither alphabetical order, so that a merge which breaks ties by value is caught.
VALUES = ("new", "mid", "old")
MANY_RUNS, COMPARISONS_A_ROW = 256, 80  # a heap makes about 20, and a search 255 or more
STORE_KEYS = 6000


def small_runs(count: int, keys: int, values: Iterable[Any] = ()) -> list[list[Run]]:
    """Every list of `count` runs over these many keys, those with the fewest rows first.

    A row's value names its run, or is one of `values`.
    """
    others = list(values)

    def each_run(name: str) -> Iterator[Run]:
        for size in range(keys + 1):
            for chosen in combinations(range(keys), size):
                for row_values in product([name, *others], repeat=size):
                    yield list(zip(chosen, row_values, strict=True))

    every = map(list, product(*map(each_run, VALUES[:count])))
    return sorted(every, key=lambda runs: sum(map(len, runs)))


def newest_rows(runs: list[Run]) -> Run:
    return sorted({key: value for run in reversed(runs) for key, value in run}.items())


def _expect_merged(call: Call, runs: list[Run]) -> None:
    expected = newest_rows(runs)
    keys = [key for key, _ in expected]
    if call.satisfies(lambda got: got == expected):
        return
    if isinstance(call.error, TypeError) and "not supported between" in call.error_text:
        hint = "Two values were compared. When keys are equal, decide by the number of the run."
    elif call.error is not None:
        hint = "A run may be empty, or end before the others. There may be no runs at all."
    elif call.satisfies(lambda got: len({key for key, _ in got}) < len(got)):
        hint = "Give each key once. After its newest row, skip its rows in all older runs."
    elif call.satisfies(lambda got: len(got) < len(keys)):
        hint = "A row is missing. When one run ends, go on with the others. Keep tombstones, and "
        hint += "remember that a key can be 0."
    elif call.satisfies(lambda got: [key for key, _ in got] == keys):
        hint = "When keys are equal, the newer run wins. Decide by the number of the run, and "
        hint += "never by the values."
    else:
        hint = "Give (key, value) rows in the order of the keys: always take the smallest next."
    call.expect(expected, hint)


def check_merge_two(student: Student) -> None:
    for runs in small_runs(2, 3, [None]):
        _expect_merged(student.call("merge_two", *runs), runs)


def check_merge(student: Student) -> None:
    cases = [runs for count in range(4) for runs in small_runs(count, 2, [None])]
    cases += small_runs(3, 3)
    cases.append([[(key, f"run {n}") for key in range(n, 30, n + 1)] for n in range(12)])
    for runs in sorted(cases, key=lambda runs: (sum(map(len, runs)), len(runs))):
        _expect_merged(student.call("merge", runs), runs)


class Counted:
    """Iterators over runs, which count the rows that are read from them."""

    def __init__(self, runs: list[Run], text: str) -> None:
        self.rows_read = 0
        self.runs = Named(text, [self._iterate(run) for run in runs])

    def _iterate(self, run: Run) -> Iterator[tuple[Any, Any]]:
        for row in run:
            self.rows_read += 1
            yield row


def check_lazy(student: Student) -> None:
    for count, size, wanted in (1, 4, 1), (2, 6, 1), (3, 100, 10):
        runs = [[(row * count + n, VALUES[n]) for row in range(size)] for n in range(count)]
        text = f"[iter(run) for run in {runs}]" if size < 10 else "<3 iterators of 100 rows each>"
        counted = Counted(runs, text)
        call = student.call("merge", counted.runs, take=wanted)
        most = wanted + 2 * count  # the front row of each run, and one to spare
        if counted.rows_read > most:
            hint = "Hold only the front row of each run, and yield each result as soon as you "
            hint += "know it. list(run) and sorted(...) read everything."
            expected = f"at most {most} rows read, when the caller takes only {wanted}"
            call.fail(expected, hint, f"{counted.rows_read} rows read")
        hint = "A run is now an iterator. Read it with next(run, None), and yield the results."
        call.expect(newest_rows(runs)[:wanted], hint)
    for runs in small_runs(3, 2, [None]):
        iterators = Counted(runs, f"[iter(run) for run in {runs}]").runs
        _expect_merged(student.call("merge", iterators), runs)


@total_ordering
class CountingKey:
    """A key that counts how often keys are compared."""

    comparisons = 0

    def __init__(self, number: int) -> None:
        self.number = number

    def __lt__(self, other: "CountingKey") -> bool:
        CountingKey.comparisons += 1
        return self.number < other.number

    def __eq__(self, other: object) -> bool:
        CountingKey.comparisons += 1
        return isinstance(other, CountingKey) and self.number == other.number

    def __hash__(self) -> int:
        return self.number

    def __repr__(self) -> str:
        return repr(self.number)


def check_heap(student: Student) -> None:
    # 77 shares no factor with the number of runs, so this scatters the keys and repeats none.
    firsts = [n * 77 % MANY_RUNS for n in range(MANY_RUNS)]
    runs = [[(CountingKey(n + row * MANY_RUNS), "v") for row in range(4)] for n in firsts]
    expected = newest_rows(runs)
    counted = Counted(runs, f"<{MANY_RUNS} iterators of 4 rows each>")
    CountingKey.comparisons = 0
    call = student.call("merge", counted.runs, take=len(expected) // 2)
    a_row = CountingKey.comparisons // (len(expected) // 2)
    hint = "Keep a tuple for the front row of each run in a heap. Pop the smallest, and push the "
    hint += "next row of the same run. min and sort look at every run each time."
    call.expect(expected[: len(expected) // 2], "Pass task 3 first. " + hint)
    if a_row > COMPARISONS_A_ROW:
        call.fail(f"at most {COMPARISONS_A_ROW} comparisons for each row", hint, f"{a_row}")
    if counted.rows_read == len(expected):
        call.fail("some rows unread, as the caller takes only half", hint, "all rows read")


def check_compact(student: Student) -> None:
    cases = [runs for count in (1, 2) for runs in small_runs(count, 2, [None, ""])]
    for runs in sorted(cases + small_runs(3, 1, [None]), key=lambda runs: sum(map(len, runs))):
        rows = newest_rows(runs)
        hint = "Older runs may hold a deleted key. Without its tombstone, it would come back."
        student.call("compact", runs, True).expect(rows, hint)
        call = student.call("compact", runs, False)
        live = [row for row in rows if row[1] is not None]
        hint = "With no older runs, a tombstone hides nothing, and can go. Drop it after the "
        hint += "merge, so that it first hides the older rows of these runs."
        if call.satisfies(lambda got, live=live: len(got) < len(live)):
            hint = "Only None marks a tombstone. An empty value is a value, so test `is None`."
        call.expect(live, hint)


def check_on_store(student: Student) -> list[Measurement]:
    keys = shuffled_keys(STORE_KEYS)
    with open_store("users") as db:
        db.update((key, b"first") for key in keys)
        db.compact()
        for step in 5, 7, 11:
            db.update((key, b"changed %d" % step) for key in keys[::step])
            for key in keys[1 :: 10 * step]:
                db.delete(key)
            db.flush()
        pairs, milliseconds = timed(lambda: list(db.scan()))
    # The first byte of a key or an entry gives its type, and a tombstone is the one byte 0.
    runs = [
        [(key[1:], None if entry == b"\0" else entry[1:]) for key, entry in run]
        for run in runs_of("users")
    ]
    counted = Counted(runs, f"<the {len(runs)} runs of a real store>")
    call = student.call("compact", counted.runs, False)
    call.expect(pairs, "The store merged these runs differently. Mend the earlier tasks first.")
    results = [("yours", call.value, call.seconds * 1000), ("built-in", pairs, milliseconds)]
    inputs = {"runs": len(runs), "rows_in": sum(map(len, runs))}
    return [
        {"who": who, **inputs, "rows_out": len(rows), "milliseconds": taken}
        for who, rows, taken in results
    ]


LAB = Lab(
    "merge",
    "The merging iterator",
    [
        Task("merge_two", "Merge two runs", check_merge_two),
        Task("merge", "Merge any number of runs", check_merge),
        Task("lazy", "Read a row only when it is needed", check_lazy),
        Task("heap", "Find the smallest key with a heap", check_heap),
        Task("compact", "Drop tombstones when it is safe", check_compact),
        Task("store", "Merge a real store's runs", check_on_store),
    ],
)
