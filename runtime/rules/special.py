"""Derivatives of special functions that need a series or an integral."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING

from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import surely
from opwright.runtime.rules.pointwise import polynomial

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_I1_OVER_X = [0.5 / (4**k * math.factorial(k) ** 2 * (k + 1)) for k in range(11)]
_FAR = 20  # where the asymptotic series below reaches float64's precision
_TERMS = 30
_NODES, _STEP = 100, 1 / 32  # on each side of the middle of a quadrature
_AT_ONCE = 2**19  # values at nodes; fewer would spend their time in Python
_FALL = 45
_WIDEST = 1500  # the logarithm of the largest ratio of two float64 numbers, at most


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


def gamma_density(a: Tensor, t: Tensor) -> Tensor:
    # A power has the right limits at zero, and a logarithm cannot overflow.
    near = t < 1
    exponent = (a - 1) * std.log(std.where(near, 1, t)) - t - std.lgamma(a)
    density = std.where(near, t, 1) ** (a - 1) * std.exp(exponent)
    return std.where(t == math.inf, 0, density)


def gammaincc_shape_slope(a: Tensor, t: Tensor) -> Tensor:
    """The derivative of `gammaincc` by its shape, which has no closed form.

    It is the integral of `log(u) - digamma(a)` under the gamma density from t on, or
    minus that up to t. This takes the side on which the integrand has one sign, in
    `s = abs(log(u / t))`, by tanh-sinh quadrature along a new axis.
    """
    at_end = (t == 0) | (t == math.inf)
    a, t = std.unsqueeze(a, -1), std.unsqueeze(std.where(at_end, 1, t), -1)
    offset = std.log(t) - std.digamma(a)
    side = std.copysign(1, std.stop_gradient(offset))
    reach = _reach(std.stop_gradient(a), std.stop_gradient(t), side > 0)
    start = a * std.log(t) - t - std.lgamma(a)

    def part(first: int, count: int) -> Tensor:
        node = (std.iota([count], a.dtype, a.device) + first) * _STEP
        stretched = math.pi * std.sinh(node)
        share = std.sigmoid(stretched)
        weight = _STEP * math.pi * std.cosh(node) * share * std.sigmoid(-stretched)
        s = reach * share
        half = std.exp(std.relu(side) * s / 2)  # exp(s) overflows for a tiny t
        farther = t * half * half
        density = std.exp(start + side * (a * s + farther * std.expm1(-s)))
        return std.sum(reach * weight * (side * offset + s) * density, -1)

    # All nodes at once would take some kilobytes for each element.
    enough = (n for n in (3, 13, 51) if surely(offset.size * n >= _AT_ONCE))
    count = next(enough, 2 * _NODES + 1)
    parts = (
        part(first, min(count, _NODES + 1 - first))
        for first in range(-_NODES, _NODES + 1, count)
    )
    total = reduce(std.add, parts)
    return std.where(at_end, 0, total)


def _reach(a: Tensor, t: Tensor, upward: Tensor) -> Tensor:
    """An s by which the density has fallen by a factor of at least `exp(_FALL)`."""
    gap = t - a
    root = std.sqrt(gap * gap + 2 * _FALL * t)
    up = std.where(gap > 0, 2 * _FALL / (root + gap), (root - gap) / t)
    up = std.minimum(up, _WIDEST)
    for _ in range(3):  # a bound from a parabola, tightened where s is large
        up = std.minimum(up, std.log(t + _FALL + a * up) - std.log(t))
    down = std.minimum(_FALL / abs(gap), _FALL / a + std.sqrt(2 * _FALL / a))
    return std.where(upward, up, down)
