"""Derivatives of Bessel functions, by series where the recurrences cancel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.library import std
from opwright.runtime.rules.pointwise import polynomial

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_I1_OVER_X = [0.5 / (4**k * math.factorial(k) ** 2 * (k + 1)) for k in range(11)]
_FAR = 20  # where the asymptotic series below reaches float64's precision
_TERMS = 30


def i1_slope(x: Tensor, i0: Tensor, i1: Tensor, scale: Tensor | float) -> Tensor:
    """The derivative of `i1`, times the `scale` that the given `i0` and `i1` have."""
    near = abs(x) < 1
    series = scale * polynomial(std.square(std.where(near, x, 0)), _I1_OVER_X)
    ratio = std.where(near, series, i1 / std.where(near, 1, x))
    return std.where(i0 == math.inf, i0, i0 - ratio)


def scaled_bessel_slope(x: Tensor, order: int, near: Tensor) -> Tensor:
    """The derivative of `i0e` or `i1e`, given a form of it that is good `near` zero."""
    # Term by term from Hankel's expansion, in powers of _FAR / abs(x).
    term, terms = 1 / math.sqrt(2 * math.pi), []
    for k in range(_TERMS):
        terms.append(-(k + 0.5) * term)
        term *= ((2 * k + 1) ** 2 - 4 * order**2) / (8 * (k + 1) * _FAR)
    far = abs(x) > _FAR
    size = std.where(far, abs(x), _FAR)
    slope = polynomial(_FAR / size, terms) / size / std.sqrt(size)
    return std.where(far, slope if order else std.sign(x) * slope, near)
