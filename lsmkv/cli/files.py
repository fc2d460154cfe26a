"""Opens a file that a user names as text, and unpacks it on the way if it is gzip or zstd."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

import zstandard

from lsmkv._text import short_repr

GZIP = re.compile(rb"\x1f\x8b")
ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to be skipped
PACKED_SUFFIX = re.compile(r"\.(gz|gzip|zst|zstd)$", re.IGNORECASE)
ZSTD_STEP_BYTES = 1024  # these can unpack to 32 MiB, and the library takes no limit

UNPACK, SAVE = "unpack it first, as only gzip and zstd are read", "save it as CSV first"
NOT_TEXT = {  # how a file starts: what it is, and what to do
    rb"PK\x03\x04": f"a zip archive or a spreadsheet: unpack it, or {SAVE}",
    rb"\xd0\xcf\x11\xe0": f"an Office document: {SAVE}",
    rb"PAR1\x15": f"a Parquet file: {SAVE}",
    rb"SQLite format 3\0": f"an SQLite database: {SAVE}",
    rb"%PDF-\d\.\d[\r\n]": "a PDF document",
    rb"BZh[1-9]1AY&SY": f"packed with bzip2: {UNPACK}",
    rb"\xfd7zXZ\0": f"packed with xz: {UNPACK}",
    rb"\x04\x22\x4d\x18": f"packed with lz4: {UNPACK}",
    rb"7z\xbc\xaf": f"packed with 7-Zip: {UNPACK}",
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive: unpack it first",
}
CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x19]|\0{7}")
WIDE_TEXT_MARKS = b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"


def shown_name(name: str) -> str:
    return "standard input" if name == "-" else name


@contextmanager
def open_text(name: str, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file, or "-". A UnicodeError in the block is reworded if the file is no text."""
    shown = shown_name(name)
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
        try:
            data = _unpacked(io.BufferedReader(file))
            start = data.peek()
            for signature, kind in NOT_TEXT.items():
                if re.match(signature, start):
                    raise ValueError(f"{shown} is not text. It is {kind}")
            yield _decoded(data, encoding, errors)
        except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError) as error:
            raise ValueError(f"{shown} cannot be unpacked: {error}") from None
        except UnicodeError:
            if _is_binary(start):
                raise ValueError(f"{shown} is not text: it holds binary data") from None
            raise


def _decoded(data: io.BufferedReader, encoding: str, errors: str) -> TextIO:
    try:
        return io.TextIOWrapper(data, encoding, errors)
    except LookupError:
        raise ValueError(f"--encoding {short_repr(encoding)} is not a text encoding") from None


def _is_binary(start: bytes) -> bool:
    """Only words an error: such bytes are a tenth of random data, and hardly ever in text."""
    suspect_bytes = sum(map(len, CONTROL_BYTES.findall(start)))
    return suspect_bytes > len(start) / 50 and not start.startswith(WIDE_TEXT_MARKS)


def _unpacked(file: io.BufferedReader) -> io.BufferedReader:
    """Told by the first bytes, since a pipe has no name, and a browser may unpack a download."""
    if GZIP.match(file.peek()):
        return io.BufferedReader(gzip.GzipFile(fileobj=file))
    return io.BufferedReader(ZstdFile(file)) if ZSTD.match(file.peek()) else file


class ZstdFile(io.RawIOBase):
    """The library's own reader ends without a word where a file was cut short. This one raises."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._pieces, self._piece = self._unpack(file), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(next(filter(None, self._pieces), b""))
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size

    @staticmethod
    def _unpack(file: io.BufferedReader) -> Iterator[bytes]:
        unpacker, packed = zstandard.ZstdDecompressor(), b""
        while packed := packed or file.read(ZSTD_STEP_BYTES):
            frame = unpacker.decompressobj()
            yield frame.decompress(packed)
            while not frame.eof:
                if not (packed := file.read(ZSTD_STEP_BYTES)):
                    raise EOFError("it is cut short")
                yield frame.decompress(packed)
            packed = frame.unused_data
