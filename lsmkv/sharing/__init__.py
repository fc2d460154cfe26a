"""Private. `shared=True`: many processes write to one store.

All processes append to the same log, one at a time, and each keeps its own copy of the memtables.
Before a read or a write, a process applies the records that it has not seen: it catches up. The
files are the only truth, so a process that dies takes nothing with it that the others need.

The engine knows this part only through two interfaces, `Coordinator` and `Lifecycle`.

    state.py        the counters and the locks that all processes share
    follower.py     catching up
    lease.py        one flush and one compaction at a time, among all processes
    coordinator.py  the `Coordinator`, made of those three
    member.py       the `Lifecycle`: joining, leaving and fork
    opening.py      the choice between a shared engine and an ordinary one
"""
