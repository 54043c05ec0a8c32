"""Sizes that are known only by name, and conditions on them.

A `Size` is a polynomial with integer coefficients. Arithmetic that leaves no name
gives a plain `int`, so code written for sizes serves both. Arithmetic that leaves the
integers gives a `Real`.
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from numbers import Real as RealNumber
from typing import Any, NamedTuple, TypeAlias

from opwright.runtime.core.errors import ShapeError, TraceError

Dim: TypeAlias = Any  # an int or a Size; a union would make every shape read a cast


class Apply(NamedTuple):
    """A factor that is no polynomial: a floor division, a minimum or a maximum."""

    function: str
    left: Dim
    right: Dim

    def __repr__(self) -> str:
        if self.function != "//":
            return f"{self.function}({self.left}, {self.right})"
        return f"({_grouped(self.left)} // {_grouped(self.right)})"


Factor: TypeAlias = "str | Apply"
Terms: TypeAlias = "dict[tuple[Factor, ...], int]"

_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "//": operator.floordiv,
    "min": lambda a, b: smallest(a, b),
    "max": lambda a, b: largest(a, b),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": lambda a, b: (float(a) if type(a) is int else a) ** b,
}
_RELATIONS: dict[str, Callable[[int], bool]] = {
    "==": lambda value: value == 0,
    "!=": lambda value: value != 0,
    ">=": lambda value: value >= 0,
    ">": lambda value: value > 0,
}
_listener: ContextVar[Callable[[Condition], None] | None]
_listener = ContextVar("listener", default=None)
# Told of what a thread with no listener does with a size, as it may work for a capture.
bystanders: list[Callable[[Size, Condition | TraceError], None]] = []
_unknowns = itertools.count()
# Code that keeps sizes in caches, where going by the name is right.
_GOING_BY_NAME = {"opwright", "", *sys.stdlib_module_names}


class Size:
    """A size in terms of named sizes, each of which is at least zero."""

    __slots__ = ("_text", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._text = _spell(terms)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        if is_asked_by_user():
            refuse_lookup(self)
        return hash(self._text)

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_terms, (list(self.terms.items()),)  # pickle itself may not hash

    def __add__(self, other: Dim) -> Dim:
        if not _is_whole(other):
            return _real("+", self, other)
        total = dict(self.terms)
        for factors, count in _terms(other).items():
            total[factors] = total.get(factors, 0) + count
        return _simplify(total)

    def __mul__(self, other: Dim) -> Dim:
        if not _is_whole(other):
            return _real("*", self, other)
        total: Terms = {}
        for (a, m), (b, n) in itertools.product(
            self.terms.items(), _terms(other).items()
        ):
            factors = tuple(sorted(a + b, key=str))
            total[factors] = total.get(factors, 0) + m * n
        return _simplify(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other) if _is_whole(other) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __truediv__(self, other: Dim) -> Dim:
        return _real("/", self, other)

    def __rtruediv__(self, other: Dim) -> Dim:
        return _real("/", other, self)

    def __pow__(self, other: Dim) -> Dim:
        if not _is_whole(other) or surely(other < 0) or not _is_whole(self):
            return _real("**", self, other)
        return math.prod([self] * operator.index(other))

    def __rpow__(self, other: Dim) -> Dim:
        if _is_whole(other) and _is_whole(self):
            self.__index__()  # an integer, but no polynomial
        return _real("**", other, self)

    def conjugate(self) -> Dim:
        return self

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Size) and other._text == self._text:
            return True
        return _relate(self - other, "==") if _is_number(other) else False

    def __ne__(self, other: object) -> Any:
        if isinstance(other, Size) and other._text == self._text:
            return False
        return _relate(self - other, "!=") if _is_number(other) else True

    def __ge__(self, other: Dim) -> Any:
        return _relate(self - other, ">=") if _is_number(other) else NotImplemented

    def __le__(self, other: Dim) -> Any:
        return _relate(other - self, ">=") if _is_number(other) else NotImplemented

    def __gt__(self, other: Dim) -> Any:
        return _relate(self - other, ">") if _is_number(other) else NotImplemented

    def __lt__(self, other: Dim) -> Any:
        return _relate(other - self, ">") if _is_number(other) else NotImplemented

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        raise TraceError(
            f"the size {self} has no value until the program is called; use operators "
            "on it, as in n ** 0.5, or capture with a fixed size"
        )


class Real(Size):
    """A float that depends on sizes. Python computes it when they are known."""

    __slots__ = ("function", "left", "right")

    def __init__(self, function: str, left: Dim, right: Dim) -> None:
        self.function, self.left, self.right = function, left, right
        self._text = f"({_grouped(left)} {function} {_grouped(right)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Real, (self.function, self.left, self.right)

    def __add__(self, other: Dim) -> Dim:
        return _real("+", self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _real("*", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return self.__index__()

    __rfloordiv__ = __floordiv__


class Condition(NamedTuple):
    """A comparison with zero that the names alone do not decide."""

    size: Size
    relation: str

    def __repr__(self) -> str:
        if isinstance(self.size, Real):
            return f"{self.size} {self.relation} 0"
        terms = self.size.terms
        left = _simplify({key: n for key, n in terms.items() if n > 0})
        return f"{left} {self.relation} {left - self.size}"

    def __bool__(self) -> bool:
        """Take the branch that large, unrelated sizes would, and assume it."""
        if self.relation in ("==", "!="):
            assume(Condition(self.size, "!="))
            return self.relation == "!="
        terms = {} if isinstance(self.size, Real) else self.size.terms
        signs = {n > 0 for factors, n in terms.items() if factors}
        if len(signs) != 1:
            raise TraceError(f"cannot branch on {self!r}: it depends on the call")
        holds = signs.pop()
        assume(self if holds else Condition(-self.size - 1, ">="))
        return holds

    def holds(self, values: Mapping[str, Dim]) -> Any:
        return _relate(evaluate(self.size, values), self.relation)


def is_asked_by_user() -> bool:
    """Whether the method that calls this was called by the user's own code."""
    module = sys._getframe(2).f_globals.get("__name__") or ""
    return module.partition(".")[0] not in _GOING_BY_NAME


def refuse_lookup(size: Size) -> None:
    """In a capture, a set or dict would take `n` for no number, and assume nothing."""
    error = TraceError(
        f"the size {size} has no value until the program is called, so a set or dict "
        "cannot look it up; use ==, or a tuple: n in (1, 2)"
    )
    if _listener.get() is not None:
        raise error
    for each in bystanders[:]:
        each(size, error)


def named(name: str) -> Size:
    return Size({(name,): 1})


def unknown() -> Size:
    """A fresh name, for a size that depends on data."""
    return named(f"?{next(_unknowns)}")


def evaluate(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """`size` with each name that is in `values` replaced."""
    if not isinstance(size, Size):
        return size
    if size._text in values:
        return values[size._text]
    if isinstance(size, Real):
        return _computed(size, values)

    def value(factor: Factor) -> Dim:
        if isinstance(factor, str):
            return values[factor] if factor in values else named(factor)
        return _computed(factor, values)

    return sum(n * math.prod(map(value, key)) for key, n in size.terms.items())


def applied(function: str, left: Dim, right: Dim) -> Size:
    """The size that is just an `Apply` or a `Real` with these parts."""
    if function not in _FUNCTIONS:
        raise ValueError(f"{function!r} is no function of sizes")
    if function in ("//", "min", "max"):
        return Size({(Apply(function, left, right),): 1})
    return Real(function, left, right)


def _computed(call: Apply | Real, values: Mapping[str, Dim]) -> Dim:
    left, right = evaluate(call.left, values), evaluate(call.right, values)
    try:
        return _FUNCTIONS[call.function](left, right)
    except ArithmeticError as error:
        raise ShapeError(f"{call} has no value for these sizes: {error}") from None


def names_in(*sizes: Any) -> set[str]:
    """The names that some sizes depend on. Anything that is no size has none."""
    names: set[str] = set()
    for size in sizes:
        if isinstance(size, Real | Apply):
            names |= names_in(size.left, size.right)
        elif isinstance(size, Size):
            for factor in itertools.chain(*size.terms):
                names |= {factor} if isinstance(factor, str) else names_in(factor)
    return names


def smallest(a: Dim, b: Dim) -> Dim:
    """`min`, without branching on a symbolic size."""
    if surely(a <= b) or surely(b <= a):
        return a if surely(a <= b) else b
    return applied("min", a, b)


def largest(a: Dim, b: Dim) -> Dim:
    """`max`, without branching on a symbolic size."""
    if surely(a >= b) or surely(b >= a):
        return a if surely(a >= b) else b
    return applied("max", a, b)


def surely(condition: Any) -> bool:
    """Whether `condition` holds at every call. It assumes nothing."""
    return not isinstance(condition, Condition) and bool(condition)


def require(condition: Any, problem: str) -> None:
    """Refuse now, or at the call if `condition` depends on named sizes."""
    if isinstance(condition, Condition):
        assume(condition)
    elif not condition:
        raise ShapeError(problem)


def agree(a: Dim, b: Dim, problem: str) -> Dim:
    """The common value of two sizes that must be equal."""
    require(a == b, problem)
    return b if isinstance(b, int) else a


def assume(condition: Condition) -> None:
    if (listener := _listener.get()) is not None:
        return listener(condition)
    for each in bystanders[:]:
        each(condition.size, condition)


@contextmanager
def listening(listener: Callable[[Condition], None]) -> Iterator[None]:
    """Tell `listener` of each thing that the code inside takes for granted."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def assumptions() -> Iterator[list[Condition]]:
    """Collect what the code inside takes for granted about named sizes."""
    assumed: list[Condition] = []
    with listening(assumed.append):
        yield assumed


def _is_whole(value: Any) -> bool:
    return type(value) is Size or isinstance(value, Integral)


def _is_number(value: Any) -> bool:
    return isinstance(value, Size | RealNumber)


def _real(function: str, left: Dim, right: Dim) -> Dim:
    if not (_is_number(left) and _is_number(right)):
        return NotImplemented
    sides = [n if isinstance(n, Size | int) else float(n) for n in (left, right)]
    return Real(function, *sides)


def _terms(size: Dim) -> Terms:
    return size.terms if isinstance(size, Size) else {(): int(size)}


def _with_terms(terms: list[tuple[tuple[Factor, ...], int]]) -> Size:
    return Size(dict(terms))


def _simplify(terms: Terms) -> Dim:
    terms = {factors: count for factors, count in terms.items() if count}
    return Size(terms) if any(terms) else terms.get((), 0)


def _divide(a: Dim, b: Dim) -> Dim:
    """Floor division, which takes out every term that divides exactly."""
    if surely(a == b):
        return 1
    whole: Terms = {}
    rest: Terms = dict(_terms(a))
    if len(_terms(b)) == 1:
        [(divisors, scale)] = _terms(b).items()
        for factors, count in _terms(a).items():
            left = list(factors)
            for divisor in divisors:
                if (at := _position(divisor, left)) is not None:
                    del left[at]
            if count % scale == 0 and len(left) == len(factors) - len(divisors):
                whole[tuple(left)] = rest.pop(factors) // scale
    remainder = _simplify(rest)
    if isinstance(remainder, int) and (isinstance(b, int) or remainder == 0):
        return _simplify(whole) + (remainder and remainder // b)
    return _simplify(whole) + applied("//", remainder, b)


def _position(factor: Factor, factors: list[Factor]) -> int | None:
    texts = [str(each) for each in factors]
    return texts.index(str(factor)) if str(factor) in texts else None


def _relate(difference: Dim, relation: str) -> Any:
    if not isinstance(difference, Size):
        return _RELATIONS[relation](difference)
    if isinstance(difference, Real):
        return Condition(difference, relation)
    if relation == ">":
        return _relate(difference - 1, ">=")
    if _never_negative(difference - 1):
        return relation != "=="
    if _never_negative(-difference - 1):
        return relation == "!="
    if relation == ">=" and _never_negative(difference):
        return True
    return Condition(difference, relation)


def _never_negative(size: Dim) -> bool:
    def factor_is(factor: Factor) -> bool:
        if isinstance(factor, str):
            return True
        sides = map(_never_negative, (factor.left, factor.right))
        return any(sides) if factor.function == "max" else all(sides)

    return all(n >= 0 and all(map(factor_is, key)) for key, n in _terms(size).items())


def _grouped(size: Dim) -> str:
    is_compound = " " in str(size) or "*" in str(size)
    return f"({size})" if is_compound and type(size) is Size else str(size)


def _spell(terms: Terms) -> str:
    def term(factors: tuple[Factor, ...], count: int) -> str:
        scale = [] if abs(count) == 1 and factors else [abs(count)]
        return ("- " if count < 0 else "+ ") + "*".join(map(str, [*scale, *factors]))

    ordered = sorted(terms, key=lambda key: (-len(key), list(map(str, key))))
    text = " ".join(term(factors, terms[factors]) for factors in ordered)
    return text[2:] if text[0] == "+" else "-" + text[2:]
