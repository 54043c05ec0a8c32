"""The mappers of the gamma and Bessel functions, `erfinv` and `nextafter`.

Each function is a plain form that has its zeros and tails, times a polynomial that is
fitted to SciPy's values on first use. They compute in `float64`, as SciPy does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from importlib import import_module
from typing import Any, Final, TypeAlias

import numpy as np

from opwright.runtime.compiler.builder import Builder
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.scalars import (
    HALVES,
    Expr,
    apply,
    bitcast,
    bits_of,
    fma,
    is_nan,
    polynomial,
    select,
)

Factor: TypeAlias = Callable[[Any, Any], Any]  # of `scipy.special` and an array

_NODES: Final = 512  # far more than a fit has terms, so SciPy's rounding averages out
_ROOT: Final = 1.4616321449683622, 9.549995429965697e-17  # of digamma, in two parts
_STIRLING_FROM: Final = 8
_SUMMED: Final = 9  # terms of the zeta function, before its tail is estimated
_HIGHEST_ORDER: Final = 12  # of polygamma; a power's error grows with its exponent
_KNEE: Final = 8  # the argument of a Bessel function that maps to the middle

_log, _log1p, _exp = [partial(apply, name) for name in ("log", "log1p", "exp")]
_sqrt, _is = partial(apply, "sqrt"), partial(apply, "eq")


@cache
def _fit(function: Factor, low: float, high: float, terms: int) -> list[float]:
    """The Chebyshev series of `function`, as powers of what spans -1 to 1."""
    odd = 2 * np.arange(_NODES) + 1

    def wave(k: int) -> Any:  # the angle is reduced first, while it is exact
        distance = abs(k * odd % (4 * _NODES) - 2 * _NODES)
        return np.sin((distance - _NODES) * (np.pi / 2 / _NODES))

    points = (low + high) / 2 + (high - low) / 2 * wave(1)
    rest, series = function(import_module("scipy.special"), points), []
    for shape in map(wave, range(terms)):
        series.append(math.fsum(rest * shape) / math.fsum(shape * shape))
        rest = rest - series[-1] * shape
    return list(map(float, np.polynomial.chebyshev.cheb2poly(series)))


def _fitted(function: Factor, x: Expr, low: float, high: float, terms: int) -> Expr:
    """`function` of an x between `low` and `high`."""
    place = fma(x, 2 / (high - low), (high + low) / (low - high))
    return polynomial(place, _fit(function, low, high, terms))


def _offset(x: Expr) -> Expr:
    """How far x is above the nearest integer."""
    return x - apply("rint", x)


def _sine_factor(_: Any, square: Any) -> Any:
    return np.sinc(np.sqrt(square))


def _cotangent_factor(_: Any, square: Any) -> Any:
    r = np.sqrt(square)
    return np.sinc(0.5 - r) / np.sinc(r) * np.pi / (0.5 + r)


def _cotangent(x: Expr) -> Expr:
    """`pi / tan(pi * x)`."""
    r = _offset(x)
    return fma(-r, r, 0.25) / r * _fitted(_cotangent_factor, r * r, 0, 0.25, 15)


def _lgamma_factor(special: Any, share: Any) -> Any:
    t = 1 / share - 2
    # Beside its zeros SciPy's has few digits, and the series about 2 has all.
    k, is_low = np.arange(2, 30), t < 1.5
    series = [0, np.euler_gamma - 1, *(special.zetac(k) / k)]
    near = np.polynomial.polynomial.polyval(2 - is_low - t, series) - is_low * np.log(t)
    return np.where(t < 2.5, near, special.gammaln(t)) / ((t - 1) * (t - 2) * share)


def _bernoulli(count: int) -> list[tuple[int, Fraction]]:
    """Each k from 1 to `count`, and the Bernoulli number 2k."""
    numbers = [Fraction(1)]
    for m in range(1, 2 * count + 1):
        total = sum(math.comb(m + 1, at) * each for at, each in enumerate(numbers))
        numbers.append(-Fraction(total) / (m + 1))
    return list(enumerate(numbers[2::2], 1))


def _lgamma(x: Expr, is_long: bool) -> Expr:
    t = abs(x)
    logarithm, is_low, is_far = _log(t), t < 1, t > _STIRLING_FROM
    share = 1 / select(is_far, t, select(is_low, t + 3, t + 2))
    zeros = fma(t - 1, select(is_low, t, t - 2), 0)  # which are not negative
    near = zeros * share * _fitted(_lgamma_factor, share, 1 / 10, 1 / 3, 30)
    weights = [float(b / (2 * k * (2 * k - 1))) for k, b in _bernoulli(8)]
    tail = fma(
        share, polynomial(share * share, weights), (math.log(2 * math.pi) - 1) / 2
    )
    far = fma(t - 0.5, logarithm - 1, tail)
    positive = select(is_far, far, select(is_low, near - logarithm, near))
    r = _offset(x)
    sine = abs(r) * _fitted(_sine_factor, r * r, 0, 0.25, 9)
    negative = -_log(sine) - select(is_low, near, positive + logarithm)
    is_pole = _is(t, math.inf) | ((x < 0) & _is(r, 0))
    return select(is_pole, math.inf, select(x < 0, negative, positive))


def _digamma_factor(special: Any, share: Any) -> Any:
    t = 2 / share - 2
    gap = t - _ROOT[0] - _ROOT[1]
    return (special.digamma(t) - np.log1p(gap / (_ROOT[0] + 1))) * t / gap


def _digamma(x: Expr, is_long: bool) -> Expr:
    t = select(x < 0, 1 - x, x)
    gap = t - _ROOT[0] - _ROOT[1]
    factor = _fitted(_digamma_factor, 2 / (t + 2), 0, 1, 22)
    positive = fma(gap / t, factor, _log1p(gap * (1 / (_ROOT[0] + 1))))
    negative = select(_is(_offset(x), 0), math.nan, positive - _cotangent(x))
    return select(x < 0, negative, select(_is(x, math.inf), x, positive))


def _raised(x: Expr, count: int) -> Expr:
    if count == 1:
        return x
    half = _raised(x, count // 2)
    return half * half * x if count % 2 else half * half


def _polygamma(n: int, x: Expr, is_long: bool) -> Expr:
    t = select(x < 0, 1 - x, x)
    # The zeta function: its first terms, and Euler and Maclaurin's sum for the rest.
    step = 1 / (t + _SUMMED)
    weights = [
        float(b * math.comb(n + 2 * k - 1, n) / (2 * k)) for k, b in _bernoulli(12)
    ]
    tail = fma(step, fma(step, polynomial(step * step, weights), 0.5), 1 / n)
    total = tail * _raised(step, n)
    for k in reversed(range(_SUMMED)):
        total = total + _raised(1 / (t + k if k else t), n + 1)
    # The sum over all integers is a derivative of the cotangent, so a polynomial in it.
    whole = np.polynomial.Polynomial([0, 1])
    for k in range(1, n + 1):
        whole = whole.deriv() * np.polynomial.Polynomial([np.pi**2, 0, 1]) / k
    c = _cotangent(x)
    both = polynomial(c * c, list(map(float, whole.coef[(n + 1) % 2 :: 2])))
    negative = both - total if n % 2 else fma(both, c, total)
    pole = math.inf if n % 2 else math.nan
    total = select(x < 0, select(_is(_offset(x), 0), pole, negative), total)
    return select(_is(x, 0), math.inf, total) * ((-1.0) ** (n + 1) * math.factorial(n))


def _i0_factor(special: Any, share: Any) -> Any:
    return special.i0e(_KNEE / share - _KNEE) / np.sqrt(share)


def _i1_factor(special: Any, share: Any) -> Any:
    x = _KNEE / share - _KNEE
    return special.i1e(x) / (x * share * np.sqrt(share))


def _scaled_bessel(order: int, x: Expr, is_long: bool) -> Expr:
    share = _KNEE / (abs(x) + _KNEE)
    factor = _fitted(
        _i1_factor if order else _i0_factor, share, 0, 1, 42 if is_long else 20
    )
    if not order:
        return select(abs(x) < 2.0**-54, 1, _sqrt(share) * factor)
    rise = select(_is(abs(x), math.inf), apply("copysign", _KNEE, x), x * share)
    return _sqrt(share) * factor * rise


def _bessel(order: int, x: Expr, is_long: bool) -> Expr:
    root = _exp(abs(x) * 0.5)  # exp(x) overflows before the result does
    scaled = select(
        _is(root, math.inf), x if order else 1, _scaled_bessel(order, x, is_long)
    )
    return scaled * root * root


def _erfinv_factor(special: Any, share: Any) -> Any:
    depth = 1 / share**2 - 6
    x = np.sqrt(-np.expm1(-depth))
    far = special.erfcinv(np.exp(-depth) / (1 + x))
    return np.where(depth < 1, special.erfinv(x), far) / x * share


def _erfinv(x: Expr, is_long: bool) -> Expr:
    reach = _sqrt(6 - _log(fma(-x, x, 1)))
    farthest, terms = (6.5, 39) if is_long else (4.7, 17)
    factor = _fitted(_erfinv_factor, 1 / reach, 1 / farthest, 6**-0.5, terms)
    return x * select(_is(abs(x), 1), math.inf, reach * factor)


def _in_double(function: Callable[[Expr, bool], Expr]) -> Callable[..., Lazy]:
    """`function` is told whether its result needs all the digits of a `float64`.

    The gamma functions always do, as below zero they are differences that cancel.
    """

    def mapper(b: Builder, x: Lazy) -> Lazy:
        is_long = x.dtype == "float64"
        wide = b.map(lambda each: function(each, is_long), b.cast(x, "float64"))
        return b.cast(wide, x.dtype)

    return mapper


def _any_polygamma(b: Builder, x: Lazy, n: int) -> Lazy:
    if n > _HIGHEST_ORDER:
        b.decline(f"its order is above {_HIGHEST_ORDER}")
    return _in_double(partial(_polygamma, n) if n else _digamma)(b, x)


def _neighbour(x: Expr, y: Expr) -> Expr:
    """Floats of one sign are in the order of their bits."""
    integer = f"int{bits_of(x.dtype)}"
    start = bitcast(select(_is(x, 0), apply("copysign", 0, y), x), integer)
    is_inward = ((x > 0) & (y < x)) | ((x < 0) & (y > x))
    moved = bitcast(select(is_inward, start - 1, start + 1), x.dtype)
    return select(is_nan(x) | is_nan(y), x + y, select(_is(x, y), y, moved))


def _nextafter(b: Builder, x: Lazy, y: Lazy) -> Lazy:
    if x.dtype in HALVES:
        b.decline("kernels hold a half as a float32")
    return b.map(_neighbour, x, y)


SPECIAL: Final[dict[str, Callable[..., Lazy]]] = {
    "lgamma": _in_double(_lgamma),
    "digamma": _in_double(_digamma),
    "polygamma": _any_polygamma,
    "erfinv": _in_double(_erfinv),
    "i0": _in_double(partial(_bessel, 0)),
    "i1": _in_double(partial(_bessel, 1)),
    "i0e": _in_double(partial(_scaled_bessel, 0)),
    "i1e": _in_double(partial(_scaled_bessel, 1)),
    "nextafter": _nextafter,
}
