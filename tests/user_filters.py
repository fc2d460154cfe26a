"""Filters as users write them: a sound one, and some that are wrong on purpose."""

import random
from zlib import crc32


class Checksums:
    """Keeps two bytes of each key's CRC."""

    name = "checksums"

    def build(self, keys, bits_per_key):
        return b"".join(map(self.short, keys))

    def may_contain(self, data, key):
        return self.short(key) in data

    def short(self, key):
        return crc32(key).to_bytes(4)[:2]


class Turncoat(Checksums):
    """Sound, until it is given a `build` or a `may_contain` to use instead."""

    def __init__(self, **instead):
        vars(self).update(instead)


class Erratic(Checksums):
    """Misbehaves in `build_share` of its builds and `ask_share` of its answers, in any way."""

    def __init__(self, seed, build_share, ask_share):
        self.random, self.faults = random.Random(seed), 0
        self.build_share, self.ask_share = build_share, ask_share

    def build(self, keys, bits_per_key):
        data = super().build(keys, bits_per_key)
        if self.random.random() >= self.build_share:
            return data
        keys.clear()
        return self.one_of([data[:-2], b"", None, "text", ZeroDivisionError, StopIteration])

    def may_contain(self, data, key):
        if self.random.random() >= self.ask_share:
            return super().may_contain(data, key)
        return self.one_of([False, False, False, True, None, KeyError, StopIteration])

    def one_of(self, outcomes):
        self.faults += 1
        outcome = self.random.choice(outcomes)
        if isinstance(outcome, type):  # an instance would form a cycle, which keeps tables open
            raise outcome
        return outcome
