"""Functions that ONNX lacks, or that lose their digits in a tail if written plainly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import numpy as np

from opwright.runtime.bridges.onnx.terms import Term, decline

_MIDDLE: Final = 3.75  # the argument of erfc that is mapped to the middle of [-1, 1]
_GELU_TAIL: Final = -3.5


def _polynomial(coefficients: Sequence[float], x: Term) -> Any:
    """The constant comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def expm1(x: Term) -> Any:
    """The rounding of `exp` cancels against that of its logarithm."""
    g = x.graph
    grown = g.Exp(x)
    plain = g.Where(g.Abs(x) < 0.5, (grown - 1) * (x / g.Log(grown)), grown - 1)
    return g.Where(g.Xor(grown == 1, True), plain, x)


def log1p(x: Term) -> Any:
    g = x.graph
    total = x + 1
    is_itself = (total == 1) | (x == math.inf)
    return g.Where(g.Xor(is_itself, True), g.Log(total) * (x / (total - 1)), x)


@cache
def _erfc_coefficients(degree: int) -> list[float]:
    from scipy.special import erfcx

    def smooth(t: Any) -> Any:
        z = _MIDDLE * (1 + t) / (1 - t)
        return (z + 0.5) * erfcx(z)

    fit = np.polynomial.chebyshev.chebinterpolate(smooth, degree)
    return list(map(float, np.polynomial.chebyshev.cheb2poly(fit)))


def erfc(x: Term) -> Any:
    g = x.graph
    z = g.Abs(x)
    coefficients = _erfc_coefficients(22 if x.dtype == "float64" else 10)
    smooth = _polynomial(coefficients, 1 - 2 * _MIDDLE / (z + _MIDDLE))
    tail = smooth / (z + 0.5) * g.Exp(-(z * z))
    return g.Where(x < 0, 2 - tail, tail)


def erf(x: Term) -> Any:
    g = x.graph
    if x.dtype != "float64":
        return g.Erf(x)
    scale = 2 / math.sqrt(math.pi)
    series = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]
    size = g.Abs(x)
    far = g.Sign(x) * (1 - erfc(size))
    return g.Where(size > 0.5, far, x * _polynomial(series, x * x))


def gelu(x: Term, approximate: bool) -> Any:
    """Gelu computes `1 + erf`, which has no digits left far to the left of zero.

    There, a continued fraction for the normal distribution's tail takes over.
    """
    if approximate:
        decline("the tanh form of Gelu loses its digits below zero")
    g = x.graph
    near, square = g.Gelu(x), x * x
    density = -1 / math.sqrt(2 * math.pi)
    ratio = density - density / (square + 3 - 6 / (square + 7 - 20 / (square + 9)))
    is_far = (x < _GELU_TAIL) & (x > -math.inf)
    return g.Where(is_far, g.Exp(square * -0.5) * ratio, near)
