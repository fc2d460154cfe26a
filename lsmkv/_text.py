"""Users' text, made fit to print. Keys, values and file names can hold any character."""

ELLIPSIS = "..."


def printable(text: str) -> str:
    r"""`text` on one line, with whatever a terminal would obey or hide shown as an escape.

    That covers control characters, changes of writing direction and lone surrogates.

    >>> print(printable("café\n\x1b[2J"))
    café\n\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int = 80) -> str:
    """At most `width` characters of `text`, with dots where its middle was cut out.

    >>> shorten("abcdefghijklmnopqrstuvwxyz", 12)
    'abcdefg...yz'
    """
    if len(text) <= width:
        return text
    kept = max(width - len(ELLIPSIS), 0)
    tail = kept // 4
    return text[: kept - tail] + ELLIPSIS + text[len(text) - tail :]


def short_repr(value: object, width: int = 80) -> str:
    """The repr of a key or value: printable, and visibly cut to `width` characters.

    >>> short_repr(("user", "x" * 1000), 24)
    "('user', 'xxxxxx...xxx')"
    """
    try:
        text = repr(value)
    except ValueError:  # Python refuses to write an int of thousands of digits in decimal
        text = (
            hex(value) if isinstance(value, int) else f"<{type(value).__name__} too long to show>"
        )
    # Cut first, so that a long value is not walked through; then again, as escapes lengthen it.
    return shorten(printable(shorten(text, width)), width)
