"""Shows that stores move between systems: `write FOLDER` on one, and `read FOLDER` on another."""

import pickle
import sys
from pathlib import Path

from harm import build, contents

import lsmkv
from lsmkv.filters import BloomFilter

KINDS = [(name, crashed) for name in ["none", "lz4", "zstd"] for crashed in [False, True]]


def key_of(number):
    return "Zoë\r\n\x1a", number << 40


def write(folder):
    folder.mkdir()
    expected = {
        f"{name}-{crashed}": build(
            folder / f"{name}-{crashed}", crashed=crashed, compression=name, key_of=key_of
        )
        for name, crashed in KINDS
    }
    (folder / "expected").write_bytes(pickle.dumps(expected))
    seen = BloomFilter(700)
    seen.update(map(key_of, range(700)))
    seen.save(folder / "filter")


def read(folder):
    expected = pickle.loads((folder / "expected").read_bytes())
    assert len(expected) == len(KINDS)
    for name, rows in expected.items():
        assert rows and contents(folder / name) == rows and lsmkv.verify(folder / name).ok
        with lsmkv.open(folder / name) as db:
            assert all(db[key] == value for key, value in rows.items())
    assert all(BloomFilter.from_file(folder / "filter").contains_many(map(key_of, range(700))))
    print(f"{sys.platform} has read the {len(expected)} stores in {folder.name} whole")


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
