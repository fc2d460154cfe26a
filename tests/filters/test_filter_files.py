"""Filters as bytes and files: they come back the same, or are refused."""

import contextlib
import errno
import io
import os
import struct
import subprocess
import sys
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsmkv
from lsmkv.codec import envelope
from lsmkv.codec.hashing import checksum
from lsmkv.filters import BloomFilter, CountingBloomFilter, CuckooFilter, ScalableBloomFilter
from lsmkv.filters.file import HEADER, MAGIC, MAX_FILE_BYTES, SHAPE, Kind
from lsmkv.fs.host import system

KINDS = [BloomFilter, ScalableBloomFilter, CountingBloomFilter, CuckooFilter]
REFUSED = (lsmkv.CorruptionError, lsmkv.FormatError)


def sample(kind, count=10):
    seen = kind(0.1) if kind is ScalableBloomFilter else kind(count)
    seen.update(range(count))
    return seen


def forged(kind, shapes, error_rate=0.0):
    """A file whose checksum holds, whatever it says."""
    body = b"".join(SHAPE.pack(*shape) + array for shape, array in shapes)
    return envelope.wrap(MAGIC, HEADER.pack(kind, len(shapes), error_rate) + body)


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_filter_comes_back_the_same(kind, tmp_path):
    seen = sample(kind, 4000)
    seen.save(tmp_path / "seen")
    loaded = kind.from_file(str(tmp_path / "seen"))
    assert (tmp_path / "seen").read_bytes() == loaded.to_bytes() == seen.to_bytes()
    assert (loaded.nbytes, loaded.expected_error_rate) == (seen.nbytes, seen.expected_error_rate)
    assert loaded.contains_many(range(8000)) == seen.contains_many(range(8000))
    assert os.listdir(tmp_path) == ["seen"]


def test_a_loaded_scalable_filter_grows_as_the_original_does():
    seen = sample(ScalableBloomFilter, 2000)
    loaded = ScalableBloomFilter.from_bytes(bytearray(seen.to_bytes()))
    for each in seen, loaded:
        each.update(range(10_000))
    assert loaded.to_bytes() == seen.to_bytes()


def test_a_loaded_filter_remembers_its_capacity():
    loaded = BloomFilter.from_bytes(sample(BloomFilter, 100).to_bytes())
    with pytest.warns(RuntimeWarning, match="capacity of 100 items"):
        loaded.update(range(200))


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        (BloomFilter, "2e92e5a997e81dcc"),
        (ScalableBloomFilter, "0076661907dd021c"),
        (CountingBloomFilter, "7b3f04002cc20c94"),
        (CuckooFilter, "298b1333f254b46d"),
    ],
)
def test_the_format_does_not_drift(kind, stored):
    assert sample(kind, 2000).to_bytes()[-8:].hex() == stored


def test_the_hash_seed_and_the_build_change_nothing(tmp_path):
    script = """if True:
        import sys
        from lsmkv.filters import BloomFilter
        bloom = BloomFilter(500)
        bloom.update({f"item {number}" for number in range(500)})  # in an order that the seed sets
        bloom.save(sys.argv[1])
        first = BloomFilter.from_file(sys.argv[2])
        print(first.contains_many(f"item {number}" for number in range(2000)))
    """
    answers = [
        subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / seed, tmp_path / "1"],
            env=os.environ | {"PYTHONHASHSEED": seed, "LSMKV_PURE_PYTHON": plain},
        )
        for seed, plain in (("1", "0"), ("2", "1"))
    ]
    assert answers[0] == answers[1]
    assert answers[0].startswith(b"[" + b"True, " * 500)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_every_truncation_and_flipped_bit_is_refused(kind):
    data = sample(kind).to_bytes()
    for at in range(len(data)):
        with pytest.raises(lsmkv.CorruptionError):
            kind.from_bytes(data[:at])
        for bit in range(8):
            with pytest.raises(lsmkv.FormatError if at < len(MAGIC) else lsmkv.CorruptionError):
                kind.from_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])


def test_damage_names_the_file(tmp_path):
    (tmp_path / "cut.filter").write_bytes(sample(BloomFilter).to_bytes()[:-1])
    with pytest.raises(lsmkv.CorruptionError, match=r"cut\.filter is damaged"):
        BloomFilter.from_file(tmp_path / "cut.filter")


@pytest.mark.parametrize(
    ("start", "size", "reason"),
    [(b"a word list", 1 << 30, "not an lsmkv filter"), (MAGIC, MAX_FILE_BYTES + 1, "larger than")],
)
def test_a_large_unrelated_file_is_refused_unread(tmp_path, start, size, reason):
    (tmp_path / "sparse").write_bytes(start)
    os.truncate(tmp_path / "sparse", size)
    with little_memory(), pytest.raises(lsmkv.FormatError, match=reason):
        BloomFilter.from_file(tmp_path / "sparse")


def test_another_kind_of_filter_is_named():
    with pytest.raises(lsmkv.FormatError, match="holds a CuckooFilter, not a BloomFilter"):
        BloomFilter.from_bytes(sample(CuckooFilter).to_bytes())


def test_a_newer_version_or_kind_is_not_called_damage():
    body = MAGIC + struct.pack("<I", 99) + b"anything"
    for data in body + struct.pack("<Q", checksum(body)), forged(9, []):
        with pytest.raises(lsmkv.FormatError, match="newer"):
            BloomFilter.from_bytes(data)


@pytest.mark.parametrize(
    ("kind", "shapes", "error_rate"),
    [
        (BloomFilter, [((2**35, 1, 7, 0), b"\0")], 0),
        (BloomFilter, [((2**64 - 1, 1, 7, 0), b"\0")], 0),
        (BloomFilter, [((0, 1, 7, 0), b"")], 0),
        (BloomFilter, [((8, 1, 0, 0), b"\0")], 0),
        (BloomFilter, [((8, 1, 65, 0), b"\0")], 0),
        (BloomFilter, [((8, 1, 7, 0), b"\0\0")], 0),
        (BloomFilter, [((7, 1, 7, 0), b"\xff")], 0),
        (BloomFilter, [], 0),
        (CountingBloomFilter, [((8, 1, 7, 1), b"\0")], 0),
        (CuckooFilter, [((4, 8, 2, 1), bytes(4))], 0),
        (CuckooFilter, [((8, 64, 2, 1), bytes(64))], 0),
        (ScalableBloomFilter, [((8, 1, 1, 2**30), b"\xff")], 0.01),
        (ScalableBloomFilter, [((8, 1, 1, 1), b"\0")], float("nan")),
    ],
)
def test_an_impossible_shape_is_refused_though_its_checksum_holds(kind, shapes, error_rate):
    with little_memory(), pytest.raises(lsmkv.CorruptionError):
        kind.from_bytes(forged(Kind[kind.__name__], shapes, error_rate))


@pytest.mark.filterwarnings("ignore:this filter holds more")
@given(kind=st.sampled_from(KINDS), edits=st.dictionaries(st.integers(0, 40), st.integers(0, 255)))
def test_any_file_that_loads_is_a_working_filter(kind, edits):
    payload = bytearray(envelope.unwrap(MAGIC, sample(kind).to_bytes(), "sample"))
    for at, byte in edits.items():
        payload[at] = byte
    with contextlib.suppress(*REFUSED):
        loaded = kind.from_bytes(envelope.wrap(MAGIC, payload))
        loaded.add("new")
        assert "new" in loaded
        assert 0 < loaded.expected_error_rate <= 1


@pytest.mark.parametrize("step", ["sync", "replace"])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "seen"
    path.write_bytes(b"old")
    monkeypatch.setattr(system, step, fail)
    with pytest.raises(OSError, match=r"No space.*seen"):
        sample(BloomFilter).save(path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["seen"], b"old")


@pytest.mark.posix("modes")
def test_saving_again_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    sample(BloomFilter).save(link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert 9 in BloomFilter.from_file(real)


@pytest.mark.posix("mkfifo")
def test_saving_never_replaces_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(OSError, match="Not a regular file"):
            sample(BloomFilter).save(path)
    with pytest.raises(FileNotFoundError, match="missing/seen"):
        sample(BloomFilter).save(tmp_path / "missing" / "seen")


@pytest.mark.parametrize("kind", [BloomFilter, CountingBloomFilter, CuckooFilter])
def test_saving_takes_under_a_tenth_of_the_filter_in_memory(kind, tmp_path):
    large = kind(1_000_000)
    tracemalloc.start()
    try:
        large.save(tmp_path / "large")
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 10
    finally:
        tracemalloc.stop()
    assert (tmp_path / "large").read_bytes() == large.to_bytes()


def test_a_filter_that_changes_while_it_is_saved_is_saved_as_of_one_moment():
    changing = sample(CuckooFilter, 100)

    class Meddled(io.BytesIO):
        def write(self, data):
            if self.tell() == 56:  # just after the array's first chunk
                for item in range(50):
                    changing.remove(item)
            return super().write(data)

    file = Meddled()
    with mock.patch("lsmkv.filters.file.WRITE_BYTES", 16):
        changing._write_file(file)
    assert 0 not in changing
    assert file.getvalue() == changing.to_bytes()
