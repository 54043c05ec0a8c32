"""Sizes that are known only by name, and conditions on them.

A `Size` is a polynomial with integer coefficients. Arithmetic that leaves no name
gives a plain `int`, so code written for sizes serves both.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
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
}
_RELATIONS: dict[str, Callable[[int], bool]] = {
    "==": lambda value: value == 0,
    "!=": lambda value: value != 0,
    ">=": lambda value: value >= 0,
}
_assumptions: ContextVar[list[Condition] | None] = ContextVar("assumed", default=None)
_unknowns = itertools.count()


class Size:
    """A size in terms of named sizes, each of which is at least zero."""

    __slots__ = ("_text", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._text = _spell(terms)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        total = dict(self.terms)
        for factors, count in _terms(other).items():
            total[factors] = total.get(factors, 0) + count
        return _simplify(total)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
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
        return _divide(self, other) if isinstance(other, int | Size) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __eq__(self, other: object) -> Any:
        return _relate(self - other, "==") if isinstance(other, int | Size) else False

    def __ne__(self, other: object) -> Any:
        return _relate(self - other, "!=") if isinstance(other, int | Size) else True

    def __ge__(self, other: Dim) -> Any:
        return _relate(self - other, ">=")

    def __le__(self, other: Dim) -> Any:
        return _relate(other - self, ">=")

    def __gt__(self, other: Dim) -> Any:
        return self >= other + 1

    def __lt__(self, other: Dim) -> Any:
        return self <= other - 1

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        raise TraceError(f"the size {self} has no value until the program is called")


class Condition(NamedTuple):
    """A comparison with zero that the names alone do not decide."""

    size: Size
    relation: str

    def __repr__(self) -> str:
        terms = self.size.terms
        left = _simplify({key: n for key, n in terms.items() if n > 0})
        return f"{left} {self.relation} {left - self.size}"

    def __bool__(self) -> bool:
        """Take the branch that large, unrelated sizes would, and assume it."""
        if self.relation != ">=":
            assume(Condition(self.size, "!="))
            return self.relation == "!="
        signs = {n > 0 for factors, n in self.size.terms.items() if factors}
        if len(signs) > 1:
            raise TraceError(f"cannot branch on {self!r}: it depends on the call")
        holds = signs.pop()
        assume(self if holds else Condition(-self.size - 1, ">="))
        return holds

    def holds(self, values: Mapping[str, Dim]) -> Any:
        return _relate(evaluate(self.size, values), self.relation)


def named(name: str) -> Size:
    return Size({(name,): 1})


def unknown() -> Size:
    """A fresh name, for a size that depends on data."""
    return named(f"?{next(_unknowns)}")


def evaluate(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """`size` with each name that is in `values` replaced."""
    if not isinstance(size, Size):
        return size

    def value(factor: Factor) -> Dim:
        if isinstance(factor, str):
            return values[factor] if factor in values else named(factor)
        left, right = evaluate(factor.left, values), evaluate(factor.right, values)
        return _FUNCTIONS[factor.function](left, right)

    return sum(n * math.prod(map(value, key)) for key, n in size.terms.items())


def smallest(a: Dim, b: Dim) -> Dim:
    """`min`, without branching on a symbolic size."""
    if surely(a <= b) or surely(b <= a):
        return a if surely(a <= b) else b
    return Size({(Apply("min", a, b),): 1})


def largest(a: Dim, b: Dim) -> Dim:
    """`max`, without branching on a symbolic size."""
    if surely(a >= b) or surely(b >= a):
        return a if surely(a >= b) else b
    return Size({(Apply("max", a, b),): 1})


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
    if (assumed := _assumptions.get()) is not None:
        assumed.append(condition)


@contextmanager
def assumptions() -> Iterator[list[Condition]]:
    """Collect what the code inside takes for granted about named sizes."""
    assumed: list[Condition] = []
    token = _assumptions.set(assumed)
    try:
        yield assumed
    finally:
        _assumptions.reset(token)


def _terms(size: Dim) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size}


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
    return _simplify(whole) + Size({(Apply("//", remainder, b),): 1})


def _position(factor: Factor, factors: list[Factor]) -> int | None:
    texts = [str(each) for each in factors]
    return texts.index(str(factor)) if str(factor) in texts else None


def _relate(difference: Dim, relation: str) -> Any:
    if isinstance(difference, int):
        return _RELATIONS[relation](difference)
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
    return f"({size})" if " " in str(size) or "*" in str(size) else str(size)


def _spell(terms: Terms) -> str:
    def term(factors: tuple[Factor, ...], count: int) -> str:
        scale = [] if abs(count) == 1 and factors else [abs(count)]
        return ("- " if count < 0 else "+ ") + "*".join(map(str, [*scale, *factors]))

    ordered = sorted(terms, key=lambda key: (-len(key), list(map(str, key))))
    text = " ".join(term(factors, terms[factors]) for factors in ordered)
    return text[2:] if text[0] == "+" else "-" + text[2:]
