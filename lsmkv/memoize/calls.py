"""Which call it is, as two digests.

The first is of the arguments' own state. The second is of all else that the result depends on. So
`forget` finds a call's results by the first, even those of a process with other code or globals.
"""

import os
from collections.abc import Hashable, Iterable
from threading import get_ident, main_thread
from typing import Any, NamedTuple

from lsmkv.memoize import unnamed
from lsmkv.memoize.context import Context
from lsmkv.memoize.description import ATOMS, Description, digest_of
from lsmkv.memoize.signatures import Argument, Parameters
from lsmkv.memoize.versions import Version, Versions


class Call(NamedTuple):
    arguments: bytes
    circumstances: bytes


def call_of(
    parameters: Parameters, versions: Versions, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Call:
    """Linear in the size of the arguments. The first call also describes the function."""
    version = versions.of_function()
    values = parameters.simple_values(args, kwargs)
    if values and (digest := _of_atoms(values)) and not version.reach.may_be_named_by(values):
        return Call(digest, _digest_of(version))
    arguments, spelling = parameters.match(args, kwargs)
    instance = () if versions.is_named else parameters.ignored_instance(args)
    values = tuple(each.value for each in arguments)
    if not instance and (digest := _of_atoms(values)) and not version.reach.may_be_named_by(values):
        spelled = digest_of(spelling.encode()) if spelling else b""
        return Call(digest, _digest_of(version) + spelled)
    digest, description = _describe(arguments, versions)
    own = [value for _, value in description.places.values()]
    description.context.leads.hear(values)
    description.context.ignored = versions.ignored_anywhere
    description.add_globals()
    classes = [*(description.context.classes or {}).values()]
    classes += [each if isinstance(each, type) else type(each) for each in instance]
    known = _brought_by(description, classes, versions)
    if not description.places and not spelling and len(known) == 1:
        return Call(digest, _digest_of(version))
    description.add(spelling)
    if not versions.is_named:
        versions.add_doubts(description)
    for each in known:
        description.add(_digest_of(each))
        description.add_shared_with(each.places)
    _check_sentinels(arguments, own, known, versions)
    return Call(digest, description.digest())


def _brought_by(description: Description, classes: list[type], versions: Versions) -> list[Version]:
    """The function's version, then those of the classes, libraries and globals of this call."""
    known: dict[Hashable, Version] = {None: versions.of_function()}
    known |= {id(cls): versions.of_value(id(cls), cls) for cls in classes}
    if versions.is_named:
        return [*known.values()]
    context = versions.new_context()
    call, count = unnamed.Reach(description.context.leads), 0
    while count < (count := len(known)):  # each may bring more
        reaches = [call, *(each.reach for each in known.values())]
        libraries = set[str]().union(*(each.leads.libraries for each in reaches))
        for package in sorted(libraries - known[None].reach.surveyed):
            known[package] = versions.of_library(package)
        found = [*unnamed.between(reaches, context)]
        found += unnamed.family(call.leads, context.homes)
        for label, value in found:
            known[label] = versions.of_value(label, value)
    description.add(*(key for key in known if type(key) is tuple))
    return [*known.values()]


def arguments_of(
    parameters: Parameters, versions: Versions, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bytes:
    """The first digest alone."""
    return _describe(parameters.match(args, kwargs)[0], versions)[0]


def _of_atoms(values: Iterable[Any]) -> bytes | None:
    """What `_describe` gives for numbers and strings, in a fraction of the time."""
    try:
        return digest_of(b")".join([*[ATOMS[type(each)](each) for each in values], b""]))
    except KeyError:
        return None


def _describe(arguments: list[Argument], versions: Versions) -> tuple[bytes, Description]:
    context = Context(versions.homes, versions.store, classes={})
    description = Description(context)
    for argument in arguments:
        description.add(argument.value)
        if context.undescribed and not argument.is_default:  # a default is the function's affair
            raise _refusal(argument.name, context.undescribed[0][1])
        if context.undescribed:
            context.undescribed.clear()
            description.add("the default")
    return description.digest(), description


def _digest_of(version: Version) -> bytes:
    digest = version.digest
    if version.is_private:  # a forked child has a copy of it, but its sockets and locks are its own
        digest += b"%d" % os.getpid()
    if version.reach.leads.has_settings and get_ident() != main_thread().ident:
        digest += b"thread"  # which starts with defaults of its own, as for `decimal`
    return digest


def _check_sentinels(
    arguments: list[Argument], met: list[Any], known: list[Version], versions: Versions
) -> None:
    """A bare `object()` is nothing but its identity, so it must be one that the code names."""
    strangers = {id(each) for each in met if type(each) is object}
    strangers = {key for key in strangers if not any(key in each.places for each in known)}
    for argument in arguments if strangers else ():
        if not argument.is_default and strangers & _describe([argument], versions)[1].places.keys():
            raise _refusal(argument.name, object)


def _refusal(name: str, kind: type) -> TypeError:
    return TypeError(
        f"memoize cannot describe the {kind.__name__} in the argument {name!r}. If the result does "
        "not depend on it, name it in ignore= (and under a decorator, pass it by keyword)"
    )
