"""The checks of the policy lab."""

from collections.abc import Iterator
from itertools import count, product
from statistics import mean
from typing import Any

from lsmkv.compaction import Merge, Run, Table, Tree
from lsmkv.errors import PluginError
from lsmkv.labs.checks import Lab, Task
from lsmkv.labs.model import FLUSHES, MEMTABLE_BYTES, make_tree, simulate
from lsmkv.labs.plugins import PlugIn
from lsmkv.labs.results import Measurement
from lsmkv.labs.stores import open_store, shuffled_keys
from lsmkv.labs.student import Call, Named, Student, show

Levels = list[list[int]]

RATIO = 4
MOST_WRITES, MOST_RUNS = 4.3, 4.2  # task 5's goals: lazy levelling meets both, tiers or levels one
STORE_KEYS, STORE_WRITES, STORE_MEMTABLE_BYTES, WRITES_A_SAMPLE = 4000, 6000, 1 << 14, 100
MAX_STORE_MERGES = 1000

RULES = "Return Merge(runs, level) or None. The runs must be this tree's, and neighbours in age. "
RULES += "The result may not go below an older run, and must get deeper or join an older run."
INPUTS = "Give Merge one flat list or tuple of runs. For a single run, write Merge([run], level). "
INPUTS += "For two levels, join their tuples with +."


def _shown(tree: Tree) -> Named:
    levels = [[run.data_bytes for run in tree.level(level)] for level in range(tree.depth + 1)]
    text = ", ".join(map(str, levels))
    if tree.memtable_bytes == MEMTABLE_BYTES:
        return Named(f"make_tree({text})", tree)
    return Named(f"<a real tree with runs of {text} bytes>", tree)


def _trees(*choices: Levels) -> Iterator[Tree]:
    """Every tree whose level n is one of `choices[n]`, those with the fewest runs first."""
    for levels in sorted(product(*choices), key=lambda levels: sum(map(len, levels))):
        yield make_tree(*levels)


def _meaning(tree: Tree, answer: Any) -> str:
    """A policy's answer as Python, written in one way whatever order its inputs came in."""
    if not isinstance(answer, Merge):
        return show(answer)
    return f"Merge({_inputs_text(tree, answer.inputs)}, {answer.level!r})"


def _inputs_text(tree: Tree, inputs: Any) -> str:
    if isinstance(inputs, Run) and inputs in tree.runs:
        return f"tree.runs[{tree.runs.index(inputs)}]"
    if type(inputs) not in (list, tuple) or not inputs:
        return show(inputs)
    if not _is_flat(inputs):
        parts = (_inputs_text(tree, p) if _is_flat(p) else show(p) for p in inputs)
        return f"[{', '.join(parts)}]"
    tables = Merge(inputs, 0).tables
    places = [place for place, run in enumerate(tree.runs) if any(t in tables for t in run.tables)]
    if places and places == list(range(places[0], places[-1] + 1)):
        return f"tree.runs[{places[0]}:{places[-1] + 1}]"
    return f"[{', '.join(f'tree.runs[{place}]' for place in places)}]"


def _is_flat(inputs: Any) -> bool:
    """Whether `inputs` has the form that a Merge takes. A lone Run is a tuple too, but has not."""
    return type(inputs) in (list, tuple) and all(isinstance(part, Run | Table) for part in inputs)


def _hint(answer: Any, usual: str) -> str:
    return INPUTS if isinstance(answer, Merge) and not _is_flat(answer.inputs) else usual


def _refusal(tree: Tree, answer: Any) -> str:
    """Which of the engine's rules the answer breaks, if it breaks one."""
    try:
        if answer is not None:
            tree.check(answer)
    except PluginError as error:
        return f", which the store refuses: {error}"
    return ""


def _ask(student: Student, tree: Tree) -> Call:
    """Call the student's own policy, which may give any answer that the engine takes."""
    call = student.call("choose", _shown(tree))
    call.require(lambda _: True, "a Merge or None", "A level, or the whole tree, may be empty.")
    if refusal := _refusal(tree, call.value):
        got = _meaning(tree, call.value) + refusal
        call.fail("a merge that keeps the store's rules, or None", _hint(call.value, RULES), got)
    return call


def _expect(student: Student, name: str, tree: Tree, expected: Merge | None, hint: str) -> None:
    call = student.call(name, _shown(tree))
    got = _meaning(tree, call.value) + _refusal(tree, call.value)
    if call.error or got != _meaning(tree, expected):
        call.fail(_meaning(tree, expected), _hint(call.value, hint), got)


def check_level_bytes(student: Student) -> None:
    hint = "Add up data_bytes over tree.level(level). A level with no runs has 0 bytes."
    for tree in _trees([[], [100], [100, 50]], [[], [400], [300, 700]]):
        for level in range(3):
            size = sum(table.data_bytes for table in tree.tables if table.level == level)
            student.call("level_bytes", _shown(tree), level).expect(size, hint)


def check_merge_everything(student: Student) -> None:
    for tree in _trees([[], [100], [100, 100]], [[], [400]], [[], [1600]]):
        if len(tree.runs) < 2:
            hint = "With fewer than two runs there is nothing to merge. Return None."
            _expect(student, "merge_everything", tree, None, hint)
        else:
            hint = "Merge tree.runs into level tree.depth, or into level 1 if the depth is 0."
            _expect(student, "merge_everything", tree, Merge(tree.runs, tree.depth or 1), hint)


def check_tiered(student: Student) -> None:
    choices = ([[size] * runs for runs in (0, 1, 3, 4, 5)] for size in (100, 400, 1600))
    for tree in _trees(*choices):
        full = [level for level in range(3) if len(tree.level(level)) >= RATIO]
        if not full:
            hint = "No level has RATIO runs. Count the runs of each level on its own."
            _expect(student, "tiered", tree, None, hint)
            continue
        level = full[0]
        hint = f"Level {level} is the first with RATIO runs or more. Merge all its runs, and no "
        hint += "others, into the next level. Look at each level up to and including tree.depth."
        _expect(student, "tiered", tree, Merge(tree.level(level), level + 1), hint)


def check_leveled(student: Student) -> None:
    level_0 = [[], [100] * 3, [100] * 4, [100] * 5, [900], [10] * 4]
    deeper = ([[], [size - 1], [size], [size + 100]] for size in (1600, 6400))
    for tree in _trees(level_0, *deeper, [[], [9000]]):
        full = [0] * (len(tree.level(0)) >= RATIO)
        full += [r.level for r in tree.runs if r.level and r.data_bytes >= 400 * RATIO**r.level]
        if not full:
            hint = "No level is full. Level 0 is full at RATIO runs, whatever their size. Here "
            hint += "level 1 is full at 1,600 bytes, and level 2 at 6,400."
            _expect(student, "leveled", tree, None, hint)
            continue
        level = full[0]
        hint = f"Level {level} is the first that is full. Merge its runs and those of the next "
        hint += "level into the next level, so that it is left with one run."
        inputs = [run for run in tree.runs if run.level in (level, level + 1)]
        _expect(student, "leveled", tree, Merge(inputs, level + 1), hint)
    # The same sizes mean something else under another memtable.
    tree = make_tree([], [1600])._replace(memtable_bytes=200)
    call = student.call(
        "leveled", Named("make_tree([], [1600])._replace(memtable_bytes=200)", tree)
    )
    if call.error or call.value is not None:
        call.fail("None", "Use tree.memtable_bytes, and not 100.", _meaning(tree, call.value))


def check_choose(student: Student) -> list[Measurement]:
    goal = f"writes <= {MOST_WRITES} and runs <= {MOST_RUNS}"
    depths = set()

    def policy(tree: Tree) -> Any:
        depths.add(tree.depth)
        return _ask(student, tree).value

    try:
        costs = simulate(policy)
    except PluginError as error:
        hint = "Your policy moves runs up and down for ever. It must come to rest, and return None."
        student.fail("simulate(choose)", goal, str(error), hint)
    if costs.writes > MOST_WRITES or costs.runs > MOST_RUNS:
        hint = "Too much writing. " * (costs.writes > MOST_WRITES)
        hint += "Too many runs. " * (costs.runs > MOST_RUNS)
        if costs.writes > MOST_WRITES and max(depths) == 1:
            hint += "Your tree never grew past level 1, so its merges rewrite ever more old data. "
        hint += "Try lazy leveling: treat the deepest level as leveled does, and the others as "
        hint += "tiered does. So a merge into the deepest level takes in the run that is there. "
        hint += "When that run is full by task 4's rule of size, move it down a level on its own."
        student.fail("simulate(choose)", goal, repr(costs), hint)
    return [{"who": "yours", "flushes": FLUSHES, "writes": costs.writes, "runs": costs.runs}]


class StudentPolicy(PlugIn):
    """The student's `choose`, as the object that `lsmkv.open(compaction=...)` takes."""

    def __init__(self, student: Student) -> None:
        super().__init__(student)
        self._merges = count(1)

    def choose(self, tree: Tree) -> Merge | None:
        with self.remembering():
            call = _ask(self.student, tree)
            merge: Merge | None = call.value
            if merge is not None and next(self._merges) > MAX_STORE_MERGES:
                hint = f"That is merge {MAX_STORE_MERGES + 1:,}. The policy must come to rest."
                call.fail("None", hint, _meaning(tree, merge))
            return merge


def check_in_store(student: Student) -> list[Measurement]:
    with StudentPolicy(student) as mine:
        yours = _measure("yours", mine)
    built_in = [_measure(f"built-in {n}", n) for n in ("leveled", "lazy", "tiered")]
    for cost, hint in [
        ("writes", "Merge less often, and merge runs of about the same size."),
        ("runs", "Merge more often. Check that your sizes follow tree.memtable_bytes."),
    ]:
        most = 1.25 * max(float(row[cost]) for row in built_in)
        if float(yours[cost]) > most:
            expected = f"{cost} <= {most:.2f}, a quarter more than the worst built-in policy"
            student.fail("a real store with your policy", expected, f"{yours[cost]:.2f}", hint)
    return [yours, *built_in]


def _measure(who: str, policy: Any) -> Measurement:
    keys, pairs, runs = shuffled_keys(STORE_KEYS), {}, []
    with open_store(who, compaction=policy, memtable_bytes=STORE_MEMTABLE_BYTES) as db:
        for number in range(STORE_WRITES):
            key = keys[number % STORE_KEYS]
            db[key] = pairs[key] = b"%100d" % number
            if (number + 1) % WRITES_A_SAMPLE == 0:
                runs.append(db.stats().read_amplification)
        db.flush()
        stats = db.stats()
        right = sum(pairs.get(key) == value for key, value in db.scan())
    return {
        "who": who,
        "writes": stats.write_amplification,
        "runs": float(mean(runs)),
        "table_bytes": sum(level.bytes for level in stats.levels),
        "right_values": right,
    }


LAB = Lab(
    "policy",
    "A compaction policy",
    [
        Task("level_bytes", "Weigh a level", check_level_bytes),
        Task("merge_everything", "Merge everything", check_merge_everything),
        Task("tiered", "Tiered compaction", check_tiered),
        Task("leveled", "Leveled compaction", check_leveled),
        Task("choose", "A policy of your own", check_choose),
        Task("store", "Steer a real store", check_in_store),
    ],
)
