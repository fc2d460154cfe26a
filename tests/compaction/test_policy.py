"""Which tables are compacted, decided on shapes alone."""

from hypothesis import given
from hypothesis import strategies as st

from lsmkv.codec.entries import NEVER
from lsmkv.compaction.housekeeping import next_expiry
from lsmkv.compaction.plan import Action, plan_for
from lsmkv.compaction.planner import Planner, full_compaction
from lsmkv.table.layout import TableInfo
from lsmkv.table.ranges import Ranges
from lsmkv.version.manifest import Manifest, RunInfo
from lsmkv.version.settings import Settings
from lsmkv.version.shape import edited, overlapping, tables_of

SETTINGS = Settings(memtable_bytes=1_000_000, filter_allocation="uniform")
BLANK = TableInfo(*[0] * len(TableInfo._fields))._replace(filter_kind="bloom")


def table(number, span="az", entries=1000, **fields):
    """Holds the keys from the first letter of `span` up to the second."""
    fields = {"stale_at": NEVER, "filter_bits": 10 * entries, "data_bytes": 100 * entries, **fields}
    smallest, limit = span[0].encode(), span[1].encode()
    return BLANK._replace(number=number, smallest=smallest, limit=limit, entries=entries, **fields)


def run(level, *tables):
    return RunInfo(level, tables)


def numbers(runs):
    return [[table.number for table in run.tables] for run in runs]


def next_compaction(shape, settings, now, closing=False):
    planner, manifest = Planner(), Manifest(settings, tuple(shape))
    steps = planner.next_tasks(manifest, now, closing) or planner.tasks_at_leisure(manifest, 0)
    return plan_for(steps[0], shape, settings) if steps else None


def decide(*shape, now=0, compaction="leveled"):
    plan = next_compaction(shape, SETTINGS._replace(compaction=compaction), now)
    return plan and (numbers(plan.inputs), plan.level, numbers(plan.older))


BOTTOM = run(2, table(21, "ah", 50_000), table(22, "hp", 5_000), table(23, "pz", 50_000))


def test_a_tree_within_its_sizes_is_at_rest():
    assert decide() is None
    assert decide(*(run(0, table(n)) for n in range(3)), run(1, table(11)), BOTTOM) is None


def test_four_young_runs_merge_with_just_what_they_overlap():
    young = [run(0, table(n, "ck")) for n in range(4)]
    middle = run(1, table(11, "ac"), table(12, "cd"), table(13, "kz"))
    assert decide(*young, middle, BOTTOM) == ([[0], [1], [2], [3], [12]], 1, [[21, 22]])


def test_tiny_young_runs_merge_with_each_other_and_keep_their_tombstones():
    young = [run(0, table(n, entries=size)) for n, size in enumerate([1, 1, 3, 51, 60, 70])]
    assert decide(*young[:5], BOTTOM) is None
    assert decide(*young, BOTTOM) == ([[0], [1], [2]], 0, [[3], [4], [5], [21, 22, 23]])


def test_a_full_level_gives_up_the_table_that_is_cheapest_to_push_down():
    middle = run(1, table(11, "ah", 6000), table(12, "hp", 6000))
    assert decide(middle, BOTTOM) == ([[12], [22]], 2, [])


def test_close_relieves_a_level_only_if_it_holds_four_times_its_target():
    def reason(*shape):
        plan = next_compaction([*shape, BOTTOM], SETTINGS, 0, closing=True)
        return plan and plan.reason

    full, young = (
        run(1, table(11, "hp", 41_000)),
        [run(0, table(n, entries=5000)) for n in range(4)],
    )
    assert reason(full) is None
    assert reason(*young, full) == "level 0 is full"
    assert reason(run(1, table(11, "hp", 42_000))) == "level is full"


def test_level_0_goes_down_once_reads_have_spent_enough_on_it():
    def inputs(sizes, runs_asked):
        young = [run(0, table(n, entries=size)) for n, size in enumerate(sizes)]
        shape = [*young, run(1, table(11, entries=2 * full))]
        assert decide(*shape) is None
        assert next_compaction(shape, SETTINGS, 0, closing=True) is None
        tasks = Planner().tasks_at_leisure(Manifest(SETTINGS, tuple(shape)), runs_asked)
        return [numbers(plan_for(task, shape, SETTINGS).inputs) for task in tasks]

    full = SETTINGS.memtable_bytes // table(0, entries=1).data_bytes + 1
    assert inputs([full // 2, full // 2], full) == [[[0], [1], [11]]]
    assert inputs([full // 2, full // 2], full // 2) == []
    assert inputs([full // 20], 10 * full) == []


def test_a_table_that_overlaps_nothing_moves_unless_its_filter_is_too_rich():
    for bits, moves in (10, True), (17, False):
        middle = run(1, table(11, "z~", 20_000, filter_bits=bits * 20_000))
        plan = next_compaction([middle, BOTTOM], SETTINGS, 0)
        assert (plan.level, plan.action is Action.MOVE, plan.bits_per_key) == (2, moves, 10)


def test_deletes_are_pushed_down_once_they_would_free_enough():
    assert decide(run(1, table(11, "hp", 100, tombstones=100)), BOTTOM) is None
    for deletes in {"tombstones": 2000}, {"range_tombstones": 1, "shadowed": 2000}:
        assert decide(run(1, table(11, "hp", 2000, **deletes)), BOTTOM) == ([[11], [22]], 2, [])


def test_a_stale_table_is_rewritten_in_place_over_what_it_hides():
    shape = run(1, table(11, "ac"), table(12, "ik", stale_at=50.0)), BOTTOM
    assert (next_expiry(shape), decide(*shape, now=49)) == (50, None)
    assert decide(*shape, now=50) == ([[12]], 1, [[22]])


def test_a_full_compaction_takes_all_and_has_nothing_left_to_hide():
    shape = run(0, table(1)), BOTTOM
    (step,) = full_compaction(Manifest(SETTINGS, tuple(shape)))
    plan = plan_for(step, shape, SETTINGS)
    assert (numbers(plan.inputs), plan.level, plan.older) == ([[1], [21, 22, 23]], 2, ())


def test_a_merged_young_run_stays_behind_one_that_was_flushed_meanwhile():
    shape = edited([run(0, table(n)) for n in (3, 2, 1)], set(), [table(5)], level=0)
    assert numbers(edited(shape, {3, 2}, [table(4)], level=0)) == [[5], [4], [1]]
    assert numbers(edited(shape, {3, 2}, [], level=0)) == [[5], [1]]


def test_tables_join_a_level_in_key_order():
    shape = edited([run(1, table(11, "hk")), BOTTOM], {11, 22}, [table(30, "hp")], level=2)
    assert numbers(shape) == [[21, 30, 23]]


def test_tables_that_only_touch_a_span_do_not_overlap_it():
    assert overlapping(BOTTOM, b"h", b"p") == BOTTOM.tables[1:2]


def test_renumbering_deepens_or_lifts_the_tree_and_rewrites_no_table():
    shape = start = run(0, table(1)), run(1, table(11)), BOTTOM
    for memtable_bytes, levels in (10_000, [0, 3, 4]), (1_000_000, [0, 1, 2]):
        while plan := next_compaction(shape, Settings(memtable_bytes=memtable_bytes), 0):
            assert plan.action is Action.MOVE
            moved = tables_of(plan.inputs)
            shape = edited(shape, {table.number for table in moved}, moved, plan.level)
        assert [run.level for run in shape] == levels
        assert numbers(shape) == numbers(start)


def test_a_full_tier_becomes_the_newest_run_of_the_next_and_rewrites_none_of_it():
    tier = [run(0, table(n)) for n in range(6)]
    assert decide(*tier[1:], run(1, table(11)), BOTTOM, compaction="tiered") is None
    expected = [[n] for n in range(6)], 1, [[11], [21, 22, 23]]
    assert decide(*tier, run(1, table(11)), BOTTOM, compaction="tiered") == expected


def test_lazy_keeps_the_last_level_for_one_run():
    tier = [run(1, table(n)) for n in range(6)]
    assert decide(*tier, BOTTOM, compaction="lazy") == ([[21, 22, 23]], 3, [])
    large = [run(1, table(n, entries=18_000)) for n in range(3)]
    assert decide(*large, BOTTOM, compaction="lazy") == ([[0], [1], [2], [21, 22, 23]], 2, [])


letters = st.sampled_from([b"", *(bytes([n]) for n in range(8)), b"\xff"])


@given(st.lists(st.tuples(letters, letters), max_size=6), letters, letters)
def test_ranges_remember_the_last_delete_of_each_key(spans, start, stop):
    ranges = Ranges()
    for stamp, span in enumerate(spans):
        ranges.add(*span, stamp)
    for key in (bytes([n]) for n in range(9)):
        stamps = [stamp for stamp, (low, high) in enumerate(spans) if low <= key < high]
        assert ranges.stamp(key) == max(stamps, default=-1)
        clipped = any(low <= key < high for low, high in ranges.spans(start, stop))
        assert clipped == (bool(stamps) and start <= key < stop)
