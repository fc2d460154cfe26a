"""Chooses what a full store gives up: dead rows first, then the least used rows of the old runs."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import cast

from lsmkv.compaction import cap
from lsmkv.compaction.interface import Merge
from lsmkv.compaction.plan import Action, Task, tree_of
from lsmkv.compaction.planner import full_compaction
from lsmkv.concurrency.coordinator import Progress
from lsmkv.eviction.survey import ONLY_DEAD, Survey, Tally, census, survey
from lsmkv.eviction.uses import MOST_USES, UseCounts, private_counts
from lsmkv.version.version import Version

# Shares of the cap
EXTRA_SHARE = 1 / 32  # freed beyond the need, so that not every flush costs a survey
HALF_LIFE_SHARE = 0.75  # counts of uses are halved each time that so much has been freed

WORTH_A_REWRITE = 1 / 4  # the least share of a table that its rewrite must free
GOOD_GAIN = 0.4  # of the tables that free this share or more, the oldest go first
REASON = "over max_bytes"


def make_room(version: Version, progress: Progress) -> list[Task]:
    """The tasks that bring a store back under its cap. O(tables), and a survey if it is full."""
    manifest = version.manifest
    max_bytes = manifest.settings.max_bytes
    if not max_bytes or (excess := cap.excess_bytes(manifest)) <= 0:
        return []
    uses = cast(UseCounts | None, version.counters.uses) or private_counts()
    choice = Choice(version, uses, survey(version, uses, time.time(), progress))
    tasks = choice.among_old_rows(excess)
    if not tasks and choice.is_past_the_cap():
        choice = Choice(version, uses, census(version, uses, time.time(), progress))
        tasks = choice.among_old_rows(excess) or choice.as_a_last_resort()
    uses.age(int(choice.freed_bytes), math.ceil(HALF_LIFE_SHARE * max_bytes))
    return tasks


class MostUsed:
    """Drops the rows with under `most_uses`, and `quota` bytes of those with exactly so many.

    It drops no more than `limit` bytes in all.
    """

    def __init__(
        self, uses: UseCounts, most_uses: int, quota: float = math.inf, limit: float = math.inf
    ) -> None:
        self._uses, self._most_uses, self._quota, self._limit = uses, most_uses, quota, limit

    def __call__(self, keys: list[bytes], sizes: Iterable[float]) -> Iterable[bool]:
        counts = self._uses.counts(keys)
        if self._quota == self._limit == math.inf:  # then no size need be worked out
            return [count > self._most_uses for count in counts]
        return map(self._stays, counts, sizes)

    def _stays(self, count: int, size: float) -> bool:
        is_tied = count == self._most_uses
        if count > self._most_uses or (is_tied and self._quota <= 0) or size > self._limit:
            return True
        self._quota -= size * is_tied
        self._limit -= size
        return False


class Choice:
    """One round of eviction."""

    def __init__(self, version: Version, uses: UseCounts, found: Survey) -> None:
        self._manifest, self._uses, self._runs = version.manifest, uses, found.runs
        self._is_exact = not found.doubt_bytes
        self._max_bytes = self._manifest.settings.max_bytes
        tree = tree_of(self._manifest.runs, self._manifest.settings)
        self._tables = {table.number: table for table in tree.tables}
        self._tallies = [tally for run in self._runs[::-1] for tally in run]  # the oldest first
        self._old, above = set[Tally](), -found.doubt_bytes
        for run in self._runs:
            if above >= cap.KEPT_SHARE * self._max_bytes:
                self._old.update(run)
            above += sum(sum(tally.live) for tally in run)
        self.freed_bytes = 0.0

    def among_old_rows(self, excess: float) -> list[Task]:
        """Raise the bar of uses until enough lies under it, then take the tables that gain most."""
        for most_uses in range(ONLY_DEAD, MOST_USES + 1):
            bars = {t: most_uses if t in self._old else ONLY_DEAD for t in self._tallies}
            gains = {tally: tally.freed_bytes(bar) for tally, bar in bars.items()}
            worthwhile = [t for t in bars if gains[t] >= WORTH_A_REWRITE * t.disk_bytes]
            if sum(gains[tally] for tally in worthwhile) >= excess:
                break
        chosen = set()
        for tally in sorted(worthwhile, key=lambda t: -min(gains[t] / t.disk_bytes, GOOD_GAIN)):
            if self.freed_bytes < excess + EXTRA_SHARE * self._max_bytes:
                chosen.add(tally)
                self.freed_bytes += gains[tally]
        return list(self._tasks({tally: bars[tally] for tally in self._tallies if tally in chosen}))

    def _tasks(self, bars: dict[Tally, int]) -> Iterator[Task]:
        """The oldest first. A table with nothing to keep or to hide is dropped unread.

        Only a census can show that: a sample would miss a few much used keys.
        """
        at_bottom, dropped = self._is_exact, set[Tally]()
        for run in reversed(self._runs):
            for tally in filter(bars.__contains__, run):
                bar = bars[tally]
                if at_bottom and not any(tally.live[bar + 1 :]):
                    dropped.add(tally)
                    yield self._task(Action.EVICT, tally)
                elif any(tally.live[: bar + 1]) or (bar > ONLY_DEAD and not self._is_exact):
                    yield self._task(Action.SWEEP, tally, MostUsed(self._uses, bar))
                else:
                    yield self._task(Action.SWEEP, tally)
            at_bottom = at_bottom and dropped.issuperset(run)

    def is_past_the_cap(self) -> bool:
        """Up to the cap itself, a store may stay as it is if no table is worth a rewrite."""
        return sum(tally.disk_bytes for tally in self._tallies) > self._max_bytes

    def as_a_last_resort(self) -> list[Task]:
        """No run is old, and no table is worth a rewrite. It needs the figures of a census.

        It takes a run of about half the cap: a large batch or value, or one from before the cap.
        """
        live_bytes = sum(tally.on_disk(sum(tally.live)) for tally in self._tallies)
        if live_bytes > self._max_bytes:
            return self._thin_oldest_run(live_bytes - cap.FULL_SHARE * self._max_bytes)
        return full_compaction(self._manifest, REASON)

    def _thin_oldest_run(self, excess: float) -> list[Task]:
        """Its rows are of one age, so the least used go, and of those the lowest keys."""
        run = self._runs[-1]
        by_uses = [sum(column) for column in zip(*(tally.live for tally in run), strict=True)]
        if not (live := sum(by_uses)):
            return [self._task(Action.EVICT, tally) for tally in run]
        spare = math.inf
        if len(self._runs) == 1:  # it has the last write, which stays however large it is
            spare = live - cap.KEPT_SHARE * self._max_bytes
            if max(tally.largest_row_bytes() for tally in run) > spare:
                return []
        quota, bar = excess * live / sum(t.on_disk(sum(t.live)) for t in run), 0
        while bar < MOST_USES and by_uses[bar] < quota:
            quota, bar = quota - by_uses[bar], bar + 1
        tasks = []
        for tally in run:
            lost = sum(tally.live[: bar + (quota > 0)])
            if lost == sum(tally.live) <= spare and tally.live[bar] <= max(quota, 0):
                tasks.append(self._task(Action.EVICT, tally))
            elif lost and spare > 0:
                survivors = MostUsed(self._uses, bar, quota, spare)
                tasks.append(self._task(Action.SWEEP, tally, survivors))
            quota, spare = quota - tally.live[bar], spare - lost
        return tasks

    def _task(self, action: Action, tally: Tally, survivors: MostUsed | None = None) -> Task:
        table = self._tables[tally.info.number]
        return Task(action, Merge([table], table.level, REASON), survivors=survivors)
