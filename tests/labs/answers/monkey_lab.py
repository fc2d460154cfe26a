"""A right answer to the lab on sharing filter bits."""

import math

C = math.log(2) ** 2


def error_rate(bits_per_key):
    return math.exp(-C * bits_per_key)


def wasted_reads(bits):
    return sum(map(error_rate, bits))


def mean_bits(sizes, bits):
    return sum(size * each for size, each in zip(sizes, bits, strict=True)) / sum(sizes)


def extra_bits(size, largest):
    return math.log(largest / size) / C


def share(sizes, budget):
    memory = budget * sum(sizes)
    for largest in sorted(sizes, reverse=True):
        kept = [size for size in sizes if size <= largest]
        base = memory / sum(kept) - mean_bits(kept, [extra_bits(size, largest) for size in kept])
        if base >= 0:
            break
    return [base + extra_bits(size, largest) if size <= largest else 0.0 for size in sizes]
