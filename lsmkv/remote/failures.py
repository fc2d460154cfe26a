"""What an error from a remote file system means.

The engine acts on a few errors as on facts: after `FileNotFoundError` it reports damage, and after
`FileExistsError` a publisher gives way. Libraries raise those loosely. So an error keeps such a
type only if the storage really gave that answer, and any other is a plain OSError with its cause.
"""

import errno
import os

BAD_REPLY = errno.EPROTO  # never EIO: that is a bad sector, which `verify` reports as damage

# Libraries often raise these with no errno, and only an errno carries the type along with a name.
ERRNOS: dict[type[Exception], int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    TimeoutError: errno.ETIMEDOUT,
}
HTTP_ERRNOS = {
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    410: errno.ENOENT,
    416: errno.EINVAL,  # no such range
    429: errno.EBUSY,
    503: errno.EBUSY,
}


def meaning(error: BaseException) -> tuple[int, str]:
    """The errno that `error` stands for, and its reason in words."""
    if isinstance(error, FileNotFoundError) and _is_network_error(error.__cause__):
        return meaning(error.__cause__ or error)  # fsspec says "not found" for any failed HEAD
    if _is_network_error(error) and (status := getattr(error, "status", 0)) >= 400:
        answer = f"the server answered {status} {getattr(error, 'message', '')}"
        return HTTP_ERRNOS.get(status, BAD_REPLY), answer.strip()
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if isinstance(error, FileNotFoundError) and "/" in reason:  # it only repeats the path
        reason = os.strerror(errno.ENOENT)
    return _errno_of(error), reason


def _is_network_error(error: BaseException | None) -> bool:
    return isinstance(error, OSError) or type(error).__module__.startswith("aiohttp")


def _errno_of(error: BaseException) -> int:
    for kind, code in ERRNOS.items():
        if isinstance(error, kind):
            return code
    import socket  # both are slow to import, and a local store needs neither
    import ssl

    # TLS and name lookups have numbers of their own, in which 1 is no EPERM and 2 no ENOENT.
    foreign = ssl.SSLError, socket.gaierror
    if isinstance(error, foreign) or isinstance(error.__cause__, foreign):
        return BAD_REPLY
    number = getattr(error, "errno", None)
    return number if isinstance(number, int) and number not in (0, errno.EIO) else BAD_REPLY
