"""Calls to fsspec: counted, and with errors that name the URL and hold no credentials."""

from __future__ import annotations

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PASSWORD = re.compile(r"(?<=://)[^/\s]*(?=@)")
QUERY = re.compile(r"(?<=\?)[^\s'\"]+")
HIDDEN = "***"
PUBLIC_OPTIONS = ("endpoint_url", "region_name", "host")  # a message is of little use without them
SHORTEST_SECRET = 4  # to hide a shorter text would garble every message

BAD_REPLY = errno.EPROTO  # never EIO: that is a bad sector, which `verify` reports as damage

# Libraries often raise these with no errno, and only an errno carries the type along with a name.
ERRNOS: dict[type[Exception], int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    TimeoutError: errno.ETIMEDOUT,
}


def redacted(text: str) -> str:
    """`text` without those parts of its URLs that can hold credentials.

    >>> redacted("https://ann:hunter2@example.org/shop.db?signature=0f3a")
    'https://***@example.org/shop.db?***'
    """
    return QUERY.sub(HIDDEN, PASSWORD.sub(HIDDEN, text)) if "://" in text else text


class Session(NamedTuple):
    """What one process uses to reach the URL."""

    filesystem: Any
    root: str
    turn: AbstractContextManager[object]


class Connection:
    """Reaches one URL, from any thread, after a fork, and after it was pickled."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, dict(options)
        self.shown = redacted(url.rstrip("/"))
        self.requests = self.bytes_fetched = 0
        self._sessions: dict[int, Session] = {}  # by process: one of fsspec's dies in a fork

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self._url, self._options)

    @property
    def session(self) -> Session:
        if os.getpid() not in self._sessions:
            self._sessions[os.getpid()] = self._connect()
        return self._sessions[os.getpid()]

    def _connect(self) -> Session:
        try:
            import fsspec

            filesystem, root = fsspec.url_to_fs(self._url, **self._options)
        except ImportError as error:
            failure: Exception = self._missing_package(error)
        except Exception as error:
            wrong_use = isinstance(error, ValueError | TypeError)
            failure = self.failure(error, self.shown)
            if wrong_use:
                failure = ValueError(f"cannot open {self.shown}: {self._scrubbed(str(error))}")
        else:
            # The others may share one socket or file position between all their calls.
            turn = nullcontext() if filesystem.async_impl else threading.RLock()
            return Session(filesystem, root, turn)
        raise failure

    def _missing_package(self, error: ImportError) -> ImportError:
        if re.search(r"\bs3a?://", self._url):
            return ImportError(f"{self.shown} needs s3fs: pip install 'lsmkv[s3]'")
        if error.name == "fsspec":
            return ImportError(f"{self.shown} needs fsspec: pip install 'lsmkv[remote]'")
        return ImportError(f"{self.shown} needs another package: {error}")

    def call(self, shown: str, work: Callable[[Any], T], requests: int = 1) -> T:
        """`work(filesystem)`. Whatever it raises becomes an OSError about the URL `shown`."""
        filesystem, _, turn = self.session
        self.requests += requests
        try:
            with turn:
                return work(filesystem)
        except Exception as error:
            failure = self.failure(error, shown)
        raise failure  # out here it has no context, whose text could hold credentials

    def failure(self, error: BaseException, shown: str) -> OSError:
        known = (code for kind, code in ERRNOS.items() if isinstance(error, kind))
        code = next(known, None) or getattr(error, "errno", None) or errno.EIO
        code = BAD_REPLY if code == errno.EIO else code
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, FileNotFoundError) and "/" in reason:  # it only repeats the path
            reason = os.strerror(code)
        return OSError(code, self._scrubbed(reason), shown)

    def _scrubbed(self, text: str) -> str:
        in_url = [*PASSWORD.findall(self._url), *QUERY.findall(self._url)]
        secrets = [*in_url, *(part.partition(":")[2] for part in in_url), *_texts(self._options)]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, HIDDEN)
        return redacted(text)


def _texts(option: object) -> Iterator[str]:
    """Every text in the options. Each storage has its own names for credentials."""
    if isinstance(option, str):
        yield option.strip()
    elif isinstance(option, Mapping):
        yield from _texts([value for name, value in option.items() if name not in PUBLIC_OPTIONS])
    elif isinstance(option, list | tuple):
        for member in option:
            yield from _texts(member)
