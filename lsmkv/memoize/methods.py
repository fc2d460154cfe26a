"""Wrappers for callables that belong to an object, which a plain function would not know."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from inspect import CO_VARARGS
from types import FunctionType, MethodType
from typing import Any, Self, TypeVar

from lsmkv.memoize.signatures import INSTANCES

Wrapper = TypeVar("Wrapper")


def may_be_method(function: Any) -> bool:
    """All others stay plain functions, which is what pickle and frameworks know best."""
    if type(function) is MethodType:
        return False
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    if scope and not scope.endswith("<locals>"):
        return True
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    if code.co_argcount:
        return code.co_varnames[0] in INSTANCES
    return bool(scope and code.co_flags & CO_VARARGS)  # a decorator with no `wraps` hides the rest


class Method(partial[Any]):
    """Tells `obj.method.forget` of `obj`. `inspect` looks through a `partial` for `async def`."""

    forget: Any
    _binds_class: bool

    @classmethod
    def of(cls, memoized: Any, binds_class: bool = False) -> Self:
        method = _dressed_as(memoized, cls(memoized))
        method._binds_class = binds_class
        return method

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        first = owner if self._binds_class else instance
        if first is None:
            return self.func
        bound = type(self)(self.func)
        vars(bound).update(vars(self), forget=partial(self.forget, first))
        return MethodType(bound, first)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Method) and self.func is other.func

    def __hash__(self) -> int:
        return hash(self.func)


def carries_an_object(function: Any) -> bool:
    """A bound method, a `partial` or a callable object. To `deepcopy`, a function is an atom."""
    is_object = not hasattr(function, "__qualname__") and not hasattr(type(function), "__get__")
    return is_object or type(function) in (MethodType, partial)


class Carrier(partial[Any]):
    """Its deep copy calls the copy of the object, as the bare callable's would."""

    __wrapped__: Any
    _memoize: Callable[[Any], Any]

    @classmethod
    def of(cls, memoized: Any, memoize: Callable[[Any], Any]) -> Self:
        carrier = _dressed_as(memoized, cls(memoized))
        carrier._memoize = memoize
        return carrier

    def __deepcopy__(self, copies: dict[int, Any]) -> Any:
        return self._memoize(deepcopy(self.__wrapped__, copies))


def _dressed_as(memoized: Any, wrapper: Wrapper) -> Wrapper:
    names = "__module__", "__name__", "__qualname__", "__doc__"
    vars(wrapper).update(vars(memoized), **{name: getattr(memoized, name) for name in names})
    return wrapper
