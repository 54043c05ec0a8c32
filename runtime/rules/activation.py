"""Slopes and shapes for the formulas of activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import require
from opwright.runtime.rules.loss import require_shape
from opwright.runtime.rules.pointwise import polynomial

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

SATURATED = 40.0  # from here on, `sigmoid` rounds to one in every dtype
# The series of `x * cosh(x) - sinh(x)` between -1 and 1, divided by x**3.
SHORTFALL = [2 * k / math.factorial(2 * k + 1) for k in range(1, 10)]


def real_sigmoid(x: Tensor) -> Tensor:
    """`exp(-x)` would overflow before the result vanishes."""
    power = std.exp(std.minimum(x, SATURATED))
    return power / (power + 1)


def complex_sigmoid(z: Any, xp: Any = std) -> Any:
    """For a tensor or an array. One over a complex infinity would be NaN."""
    is_left = xp.real(z) < 0
    power = xp.exp(xp.where(is_left, z, -z))
    return xp.where(is_left, power, 1) / (1 + power)


def tanh_slope(x: Tensor) -> Tensor:
    """`1 - tanh(x)**2`, with its digits where `tanh` has rounded to one."""
    return 4 * std.sigmoid(2 * x) * std.sigmoid(-2 * x)


def tanh_shortfall(x: Tensor) -> Any:
    """`x - tanh(x)` between -1 and 1."""
    square = x * x
    return x * square * polynomial(square, SHORTFALL) / std.cosh(x)


def gelu_slope(x: Tensor) -> Tensor:
    density = std.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return 0.5 * std.erfc(x * -math.sqrt(0.5)) + x * density


def tanh_gelu_slope(x: Tensor) -> Tensor:
    linear = math.sqrt(8 / math.pi) * x
    cubic = 0.044715 * linear * x * x
    inner = linear + cubic
    return std.sigmoid(inner) * (1 + (linear + 3 * cubic) * std.sigmoid(-inner))


def slopes_shape(x: Shape, data_format: str, mode: str) -> Shape:
    """The shape in which the slopes of `prelu` broadcast against x."""
    if mode != "channel":
        return () if mode == "all" else x[1:]
    return (x[1], *[1] * (len(x) - 2)) if data_format[1] == "C" else x[-1:]


def fit_slopes(x: Shape, alpha: Shape, data_format: str, mode: str) -> bool:
    if mode == "element":
        require_shape("alpha", alpha, (1, *x[1:]) if len(alpha) == len(x) else x[1:])
    count = math.prod(slopes_shape(x, data_format, mode))
    require(
        math.prod(alpha) == count,
        f"alpha has shape {list(alpha)}, but mode {mode!r} needs {count} slopes",
    )
    return True
