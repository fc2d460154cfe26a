"""Calls to fsspec: counted, and with errors that name the URL and hold no credentials."""

from __future__ import annotations

import errno
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

from lsmkv.remote.failures import BAD_REPLY, meaning

T = TypeVar("T")

PROTOCOLS = re.compile(r"(?:^|::)([a-z][\w+.-]*)(?=::|://)")  # of a chain, as zip://a::sftp://b
PASSWORD = re.compile(r"(?<=://)[^/\s]*(?=@)")
QUERY = re.compile(r"(?<=\?)[^\s'\"]+")
HIDDEN = "***"
PUBLIC_OPTIONS = ("endpoint_url", "region_name", "host")  # a message is of little use without them
SHORTEST_SECRET = 4  # to hide a shorter text would garble every message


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
            self._sessions.setdefault(os.getpid(), self._connect())
        return self._sessions[os.getpid()]

    def _connect(self) -> Session:
        try:
            filesystem, root = _filesystem_of(self._url, self._options)
        except Exception as error:
            failure = self._cannot_connect(error)
        else:
            # The others may share one socket or file position between all their calls.
            turn = nullcontext() if filesystem.async_impl else threading.RLock()
            return Session(filesystem, root, turn)
        raise failure

    def _cannot_connect(self, error: Exception) -> Exception:
        if isinstance(error, ImportError):
            return self._missing_package(error)
        if isinstance(error, ValueError | TypeError):
            return ValueError(f"cannot open {self.shown}: {self._scrubbed(str(error))}")
        name = os.path.basename(str(getattr(error, "filename", None) or ""))
        if isinstance(error, FileNotFoundError) and name not in self._url:  # such as a key file
            reason = f"a file that is needed to connect is missing: {error.filename}"
            return OSError(BAD_REPLY, self._scrubbed(reason), self.shown)
        return self.failure(error, self.shown)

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
        code, reason = meaning(error)
        if isinstance(error, KeyError) and self._url.startswith(("zip:", "tar:")):
            code, reason = errno.ENOENT, os.strerror(errno.ENOENT)  # so in fsspec before 2026.9
        return OSError(code, self._scrubbed(reason), shown)

    def _scrubbed(self, text: str) -> str:
        in_url = [*PASSWORD.findall(self._url), *QUERY.findall(self._url)]
        secrets = [*in_url, *(part.partition(":")[2] for part in in_url), *_texts(self._options)]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, HIDDEN)
        return redacted(text)


def _filesystem_of(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """An fsspec file system for `url`, and the path in it.

    fsspec hands one object to all who ask with equal options. Only its async file systems are safe
    to share: SFTP has one socket, on which two threads would take each other's replies.
    """
    import fsspec

    own = {
        protocol: {"skip_instance_cache": True, **options.get(protocol, {})}
        for protocol in PROTOCOLS.findall(url)
        if not fsspec.get_filesystem_class(protocol).async_impl
    }
    filesystem, root = fsspec.url_to_fs(url, **{**options, **own})
    carrier = getattr(getattr(filesystem, "of", None), "fs", filesystem)  # what holds an archive
    if "sftp" in carrier.protocol and own.keys() & {"sftp", "ssh"}:
        # Or else the connection's own thread would keep it open for ever.
        weakref.finalize(carrier, carrier.client.close).atexit = False
    return filesystem, root


def _texts(option: object) -> Iterator[str]:
    """Every text in the options. Each storage has its own names for credentials."""
    if isinstance(option, str):
        yield option.strip()
    elif isinstance(option, Mapping):
        yield from _texts([value for name, value in option.items() if name not in PUBLIC_OPTIONS])
    elif isinstance(option, list | tuple):
        for member in option:
            yield from _texts(member)
