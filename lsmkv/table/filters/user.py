"""Runs a user's own filter, so that nothing it does can make an answer wrong.

A wrong "maybe" costs a read. A wrong "no" would hide a key, and no test at build time rules that
out: the object can change its mind, or another can come under its name. So the table also keeps a
witness, a fuse filter of the same keys, and a "no" counts once the witness agrees. If the witness
does not, the block decides. For an honest filter that is one "no" in 65,536.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, Protocol

from lsmkv._text import short_repr
from lsmkv.codec.hashing import Buffer, checksum
from lsmkv.codec.keys import decode_key, encode_key
from lsmkv.errors import PluginError
from lsmkv.table.filters import head
from lsmkv.table.filters.fuse import Fuse

USER_KIND = "user:"  # and then its name
MAX_NAME_BYTES = 255
MAX_DATA_BYTES = 1 << 30
DATA_SIZE = struct.Struct("<Q")

WITNESS_SLOT_BITS = 16
TRIAL_KEYS = 1000  # absent keys, from which its error rate is estimated


class FilterPlugin(Protocol):
    """What `lsmkv.open` takes as `filter`. Keys are encoded: bytes that sort as the keys do."""

    @property
    def name(self) -> str:
        """Saved in each table. Change it whenever the meaning of the bytes changes."""

    def build(self, keys: list[bytes], bits_per_key: float, /) -> bytes:
        """The filter of one table's keys."""

    def may_contain(self, data: bytes, key: bytes, /) -> bool:
        """Must be True for each of the keys that `data` was built from."""


def _needs_instance(plugin: type) -> bool:
    """Whether its `build` is a plain method, and no static or class method."""
    builds = (vars(base)["build"] for base in plugin.__mro__ if "build" in vars(base))
    return isinstance(next(builds, None), FunctionType)


class UserFilter:
    """A user's object, with each call checked. Whatever goes wrong is a `PluginError`."""

    def __init__(self, plugin: FilterPlugin) -> None:
        if not all(callable(getattr(plugin, call, None)) for call in ("build", "may_contain")):
            raise TypeError(
                'filter must be "bloom", "fuse", or an object with a name, build and may_contain, '
                f"not {short_repr(plugin, 40)}"
            )
        if isinstance(plugin, type) and _needs_instance(plugin):
            raise TypeError(f"filter must be an object, not the class: pass {plugin.__name__}()")
        name = getattr(plugin, "name", None)
        if not isinstance(name, str):
            raise TypeError(f"a filter's name must be a str, not {type(name).__name__}")
        if not (name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
            raise ValueError(f"a filter's name must be printable, in 1 to {MAX_NAME_BYTES} bytes")
        self.plugin, self.name, self.kind = plugin, name, USER_KIND + name

    def build(self, keys: list[bytes], bits_per_key: float) -> bytes:
        try:
            data = self.plugin.build(list(keys), bits_per_key)  # a copy, which it may change
        except Exception as error:
            raise self.broke(f"build raised {short_repr(error)}") from error
        if not isinstance(data, bytes | bytearray):
            raise self.broke(f"build must return bytes, not {type(data).__name__}")
        if len(data) > MAX_DATA_BYTES:
            raise self.broke("build must return at most 1 GiB")
        return bytes(memoryview(data))

    def may_contain(self, data: bytes, key: bytes) -> bool:
        try:
            answer: Any = self.plugin.may_contain(data, key)
            if answer in (True, False):  # or 1 and 0, as a test of a bit gives
                return bool(answer)
        except Exception as error:
            raise self.broke(f"may_contain raised {short_repr(error)}") from error
        raise self.broke(f"may_contain must return a bool, not {type(answer).__name__}")

    def denied(self, key: bytes, advice: str = "") -> PluginError:
        shown = short_repr(decode_key(key), 40)
        return self.broke(f"it denies the key {shown}, which it was built from{advice}")

    def broke(self, rule: str) -> PluginError:
        return PluginError(f"the filter {self.name!r} broke a rule: {rule}")


class Written(NamedTuple):
    """What a table holds for a user's filter."""

    name: str
    data: Buffer
    witness: Fuse

    @property
    def bits(self) -> int:
        """Of the user's bytes alone. A filter that needs none can still be asked."""
        return 8 * len(self.data) or 1

    @classmethod
    def build(
        cls, user_filter: UserFilter, keys: list[bytes], key_hashes: Buffer, bits_per_key: float
    ) -> tuple[Written, float]:
        """The filter of `keys`, tried on each of them, and about how often it errs on others."""
        data = user_filter.build(keys, bits_per_key)
        for key in keys:
            if not user_filter.may_contain(data, key):
                raise user_filter.denied(key)
        salt = checksum(key_hashes)  # so that no trial key is one of the table's
        trials = [encode_key(b"%x-%d" % (salt, n)) for n in range(min(len(keys), TRIAL_KEYS))]
        error_rate = sum(user_filter.may_contain(data, key) for key in trials) / len(trials)
        witness = Fuse.with_slot_bits(key_hashes, WITNESS_SLOT_BITS)
        return cls(user_filter.name, data, witness), error_rate

    def encode(self) -> bytes:
        name, size = self.name.encode(), DATA_SIZE.pack(len(self.data))
        return head.pack(head.USER, len(name), name, size, self.data, self.witness.encode())

    @classmethod
    def decode(cls, name_bytes: int, body: Buffer) -> Written:
        start = name_bytes + DATA_SIZE.size
        head.require(len(body) >= start)
        end = start + DATA_SIZE.unpack_from(body, name_bytes)[0]
        kind, slot_bits, witness = head.unpack(body[end:])
        head.require(kind == head.FUSE)
        name = str(body[:name_bytes], "utf-8", "replace")
        return cls(name, body[start:end], Fuse.decode(slot_bits, witness))


class Supervised:
    """A user's filter over one table. `table_has` reads the table, to settle a doubt."""

    def __init__(
        self, user_filter: UserFilter, written: Written, table_has: Callable[[bytes], bool]
    ) -> None:
        self.user_filter, self.bits, self.data = user_filter, written.bits, bytes(written.data)
        self._witness, self._table_has = written.witness, table_has

    def may_contain(self, key: bytes, key_hash: int) -> bool:
        if self.user_filter.may_contain(self.data, key):
            return True
        if self._witness.may_contain(key, key_hash) and self._table_has(key):
            advice = ". If its code has changed since, give it a new name"
            raise self.user_filter.denied(key, advice)
        return False
