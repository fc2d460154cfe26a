"""Lab: sharing filter bits among levels.

A store keeps its keys in a few sorted lists on disk, called runs. The runs differ greatly in size:
each level of the store has one, and each level is about ten times as large as the one above it.

Each run has a Bloom filter in memory. Asked about a key, the filter says "no" or "maybe", and the
store reads the run only after a "maybe". The share of absent keys that get a "maybe" is the
filter's error rate. Each such error wastes a read. The more bits a filter has for each of its keys,
the lower its error rate.

Memory is limited. The obvious plan gives every key the same number of bits. You will find a plan
that wastes fewer reads with the same memory, and then try it on the runs of a real store. The idea
is called Monkey (Dayan, Athanassoulis and Idreos, 2017).

In this lab, `sizes` lists the number of keys in each run, in any order. `bits` lists the bits for
each key of each run, in the same order. These need not be whole numbers.

How to work: replace each `raise NotImplementedError` with your code, from the top down. After each
task, run `lsmkv lab check` in this folder. You may import from Python's standard library. To try
a function by hand, run `python -i monkey_lab.py`. The lines that start with >>> are examples.
"""

import math

C = math.log(2) ** 2  # about 0.48. In Python, math.log is the natural logarithm, ln.


def error_rate(bits_per_key: float) -> float:
    """Task 1. Return the error rate of a Bloom filter with this many bits for each key.

    With the best number of hashes, the rate is e to the power of (-C times the bits for each key).

    >>> round(error_rate(10), 4), error_rate(0)
    (0.0082, 1.0)
    """
    raise NotImplementedError


def wasted_reads(bits: list[float]) -> float:
    """Task 2, first half. Return the mean number of reads for a key that no run has.

    The lookup asks the filter of every run once, and each filter that errs costs one read.

    >>> round(wasted_reads([10, 10, 10]), 4)
    0.0246
    """
    raise NotImplementedError


def mean_bits(sizes: list[int], bits: list[float]) -> float:
    """Task 2, second half. Return the memory of all filters, in bits, divided by all their keys.

    >>> mean_bits([100, 900], [19, 9])
    10.0
    """
    raise NotImplementedError


def extra_bits(size: int, largest: int) -> float:
    """Task 3. Return how many more bits for each key a run of `size` keys should get than a run of
    `largest` keys.

    Task 2 showed two things. A small run wastes as many reads as a large run with the same error
    rate. But one more bit for each key costs far less memory in the small run. So it pays to move
    memory from large runs to small ones.

    How far? One more bit for each key cuts a run's error rate by a fixed share. So the gain is in
    proportion to the run's error rate, while the cost is in proportion to its size. Moving memory
    stops paying when gain divided by cost is the same for all runs. So in the best plan, each
    run's error rate is in proportion to its size: a tenth of the keys, a tenth of the rate.

    Put the formula of task 1 into that rule, and solve for the difference in bits.

    >>> round(extra_bits(100, 1000), 2), extra_bits(1000, 1000)
    (4.79, 0.0)
    """
    raise NotImplementedError


def share(sizes: list[int], budget: float) -> list[float]:
    """Tasks 4 and 5. Return the `bits` that waste the fewest reads, and whose mean is `budget`.

    The mean is that of `mean_bits`.

    Task 4. Task 3 fixes the differences between the runs. Adding one number to the bits of every
    run keeps those differences, and moves the mean by that number.

    Task 5. With a small budget, that method gives the largest run fewer than 0 bits, which is not
    possible. The best that such a run can have is no filter: 0 bits. The other runs then share all
    of the memory, by the same rule. The next largest may now fall below 0 in its turn.

    >>> [round(bits, 1) for bits in share([1_000, 10_000, 100_000], 10)]
    [19.1, 14.3, 9.5]
    >>> [round(bits, 1) for bits in share([100, 900], 0.2)]
    [2.0, 0.0]
    """
    raise NotImplementedError


# Task 6 needs no more code. The check has a real store write four runs of different sizes. It reads
# their keys out of the store's files, builds real Bloom filters with the bits that your `share`
# gives, and counts the reads that absent keys would waste. It does the same with equal bits for all
# keys, and asks the store, which has its own version of Monkey.
#
# Before you run it, predict: which run will cause most of the wasted reads that are left?
