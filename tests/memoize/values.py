"""Pairs of values that differ in one respect, each with an expression in `x` that shows it."""

import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import math
import pathlib
import re

import numpy


class Plain:
    def __init__(self, x):
        self.x = x


class Other(Plain):
    pass


class Node(Plain):
    """Has a set of neighbours."""


class Slotted:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


class Secretive(Plain):
    def __getstate__(self):
        return {}


@dataclasses.dataclass(frozen=True)
class Point:
    x: object


class Unit(enum.IntEnum):
    KM = 1
    MILE = 2


class Text(str):
    pass


class Number(int):
    pass


class Table(collections.defaultdict):
    pass


class Tags(set):
    pass


class Quantity(numpy.ndarray):
    pass


def tagged(value, tag):
    value.tag = tag
    return value


def looped(depth):
    outer = inner = []
    for _ in range(depth):
        inner.append(inner := [])
    inner.append(outer)
    return outer


PAIRS = [
    ("1", "True", "x"),
    ("1", "1.0", "x"),
    ("0.0", "-0.0", "x"),
    ("0j", "-0j", "x"),
    ("math.nan", "-math.nan", "math.copysign(1, x)"),
    ("2**20000", "2**20000 + 1", "x % 2"),
    ("'a'", "Text('a')", "type(x).__name__"),
    ("'\\ud83d\\ude00'", "'\\U0001f600'", "len(x)"),
    ("['a', 'b']", "['as1:b']", "x"),
    ("[[1], 2]", "[[1, 2]]", "x"),
    ("b'a'", "bytearray(b'a')", "x"),
    ("tagged(Text('a'), 1)", "tagged(Text('a'), 2)", "x.tag"),
    ("Number(1)", "Number(2)", "x"),
    ("Unit.KM", "1", "x"),
    ("Unit.KM", "Unit.MILE", "x"),
    ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}", "x"),
    ("collections.Counter('ab')", "collections.Counter('ba')", "list(x)"),
    ("collections.defaultdict(int)", "collections.defaultdict(list)", "x.default_factory()"),
    ("Table(lambda: 1)", "Table(lambda: 2)", "x.default_factory()"),
    ("tagged(Table(), 1)", "tagged(Table(), 2)", "x.tag"),
    ("collections.deque([1], 2)", "collections.deque([1], 3)", "x"),
    ("{'a', 'b', 'c', ('d', 1)}", "{'a', 'b', 'c', ('d', 1.0)}", "sorted(map(str, x))"),
    ("{Point('a'), Point('b')}", "{Point('a'), Point('c')}", "sorted(p.x for p in x)"),
    ("Tags('abcd')", "set('abcd')", "type(x).__name__"),
    ("[[]] * 2", "[[], []]", "x[0] is x[1]"),
    ("looped(0)", "looped(1)", "x[0] is x"),
    ("Plain(1)", "Plain(2)", "x.x"),
    ("Plain(1)", "Other(1)", "type(x).__name__"),
    ("Slotted(1)", "Slotted(2)", "x.x"),
    ("Secretive(1)", "Secretive(2)", "x.x"),
    ("Point(0.0)", "Point(-0.0)", "x"),
    ("pathlib.Path('a')", "pathlib.Path('b')", "x"),
    ("pathlib.PurePosixPath('a')", "pathlib.PureWindowsPath('a')", "x"),
    ("decimal.Decimal('1.0')", "decimal.Decimal('1.00')", "x"),
    ("fractions.Fraction(1, 2)", "fractions.Fraction(1, 3)", "x"),
    ("datetime.time(1)", "datetime.time(1, fold=1)", "x"),
    ("datetime.UTC", "datetime.timezone(datetime.timedelta(0), 'GMT')", "x"),
    ("re.compile('a')", "re.compile('a', re.I)", "x"),
    ("range(0)", "range(2, 2)", "x"),
    ("array.array('i')", "array.array('h')", "x"),
    ("memoryview(b'ab')", "memoryview(b'ab').cast('h')", "x.tolist()"),
    ("math.floor", "math.ceil", "x(0.5)"),
    ("'a'.count", "'b'.count", "x('a')"),
    ("functools.partial(max, 1)", "functools.partial(max, 2)", "x(0)"),
    ("numpy.sin", "numpy.cos", "x(0)"),
    ("numpy.float32(1)", "numpy.float64(1)", "x.dtype"),
    ("numpy.zeros(2, 'i4')", "numpy.zeros(2, 'f4')", "x"),
    ("numpy.zeros((1, 2))", "numpy.zeros((2, 1))", "x"),
    ("numpy.arange(4)[::2]", "numpy.arange(4)[:2]", "x"),
    ("numpy.array([[1], 2], object)", "numpy.array([[3], 2], object)", "x"),
    ("numpy.ma.array([1], mask=[0])", "numpy.ma.array([1], mask=[1])", "x.count()"),
    ("tagged(numpy.ones(1).view(Quantity), 1)", "tagged(numpy.ones(1).view(Quantity), 2)", "x.tag"),
]

MODULES = array, collections, datetime, decimal, fractions, functools, math, pathlib, re
