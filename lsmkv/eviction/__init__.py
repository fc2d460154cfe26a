"""What a store with `max_bytes` drops when it is full. A store with no cap runs none of this.

    uses.py     counts how often each key is read
    survey.py   finds or estimates how much of each table is dead, and how much the rest is used
    choice.py   picks the tables to rewrite or drop, as tasks for compaction/job.py

The runs lie in order of age (compaction/cap.py). Those that hold the newest half of the cap are
*young*, and lose only dead rows. The rest are *old*, and lose their least used rows too. A row that
is kept stays at its place in the order of the runs, so it can never pass a newer row of its key.
"""
