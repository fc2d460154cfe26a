"""Private. `shared=True`: many processes write to one store. The engine knows nothing of this part.

All processes append to the same log, one at a time, and each keeps its own copy of the memtables.
Before a read or a write, a process applies the records that it has not seen: it catches up. The
files are the only truth, so a process that dies takes nothing with it that the others need.

    board.py      a few numbers in shared memory, which say when there is something new
    locks.py      the engine's locks, extended to other processes
    versions.py   catching up
    writer.py     appending to a log that others append to
    scheduler.py  one flush and one compaction at a time, among all processes
    engine.py     joining, leaving and fork
"""
