"""Elementwise arithmetic that ONNX defines otherwise than Opwright, or not at all."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.bridges.onnx.terms import SMALL, Term


def _known(x: Term) -> Any:
    return x.constant if x.constant is not None and x.constant.size <= SMALL else None


def _single(x: Term) -> float | None:
    """The value of a constant that is one float."""
    is_single = x.constant is not None and x.constant.size == 1
    return float(_known(x).item()) if is_single and x.dtype.kind == "f" else None


def _looks_like_zero(x: Term) -> bool:
    """ONNX Runtime removes an Add or a Sub of what is zero in float32, or -0.0."""
    return (value := _single(x)) is not None and abs(value) <= 2**-150


def _looks_like_one(x: Term) -> bool:
    """Likewise a Mul or a Div by what is one in float32. Negating twice is exact."""
    return (value := _single(x)) is not None and 0 < abs(value - 1) <= 2**-24


def add(x: Term, y: Term) -> Any:
    return x.graph.Sum(x, y) if _looks_like_zero(x) or _looks_like_zero(y) else x + y


def subtract(x: Term, y: Term) -> Any:
    return x.graph.Sum(x, -y) if _looks_like_zero(y) else x - y


def multiply(x: Term, y: Term) -> Any:
    if _looks_like_one(x):
        x, y = y, x
    return -(x * -y) if _looks_like_one(y) else x * y


def divide(x: Term, y: Term) -> Any:
    if _looks_like_one(y):
        return -(x / -y)
    # ONNX Runtime merges `1 / y` into a product, and may then fail to load the model.
    return x.graph.Reciprocal(y) if _single(x) == 1 and x.ndim <= y.ndim else x / y


def select(condition: Term, x: Term, y: Term) -> Any:
    """ONNX Runtime's Where turns -0.0 into 0.0, but only in its first branch."""
    g = x.graph

    def is_safe(term: Term) -> bool:
        known = _known(term)
        return known is not None and not np.any(np.signbit(known) & (known == 0))

    if x.dtype.kind in "biu" or is_safe(x):
        return g.Where(condition, x, y)
    otherwise = g.Xor(condition, True)  # given Not, it would swap the branches back
    if is_safe(y):
        return g.Where(otherwise, y, x)
    return g.Where(condition, 1, y) * g.Where(otherwise, 1, x)


def _is_negative(x: Term) -> Any:
    """The sign bit, of anything but NaN."""
    return (x < 0) | (x.graph.Reciprocal(x) < 0)


def copysign(x: Term, y: Term) -> Any:
    return x.graph.Abs(x) * (1 - 2 * _is_negative(y).to(x.dtype))


def _is_harmless(divisor: Term) -> bool:
    """Dividing by 0 stops a runtime, and so may dividing the lowest integer by -1."""
    known = _known(divisor)
    return known is not None and bool(np.all(known > 0))


def _harmless(y: Term) -> Any:
    if _is_harmless(y):
        return y
    return y.graph.Where((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


def _crosses(rest: Term, y: Term) -> Any:
    """Whether a division that rounded towards zero and left `rest` rounded up."""
    return (rest != 0) & y.graph.Xor(rest < 0, y < 0)


def remainder(x: Term, y: Term) -> Any:
    g = x.graph
    if x.dtype.kind in "iu":
        return g.Mod(x, _harmless(y))
    rest = g.Mod(x, y, fmod=1)
    return copysign(g.Where(_crosses(rest, y), rest + y, rest), y)


def floor_divide(x: Term, y: Term) -> Any:
    g = x.graph
    if x.dtype.kind in "iu":
        divisor = _harmless(y)
        quotient = x / divisor
        if x.dtype.kind == "i":
            quotient -= _crosses(x - quotient * divisor, y).to(x.dtype)
        # What was divided by 1 in place of 0 or -1 is now multiplied by that.
        return quotient if divisor is y else quotient * g.Where(divisor == y, 1, y)
    rest, plain = g.Mod(x, y, fmod=1), x / y
    exact = (x - rest) / y - _crosses(rest, y).to(x.dtype)
    below = g.Floor(exact)
    whole = below + (exact - below > 0.5).to(x.dtype)
    return copysign(g.Where(y == 0, plain, whole), plain)


def power(x: Term, y: Term) -> Any:
    """Runtimes raise integers in floating point, so they are squared and multiplied."""
    g, known = x.graph, _known(y)
    if x.dtype.kind not in "iu":
        # The two differ at -inf and -0.0.
        return g.Sqrt(x) if _single(y) == 0.5 and y.ndim <= x.ndim else g.Pow(x, y)
    is_natural = known is not None and bool(np.all(known >= 0))
    bits = int(known.max()).bit_length() if is_natural else 8 * y.dtype.itemsize
    result, square = g.Where(g.BitwiseAnd(y, 1) == 0, 1, x), x
    for bit in range(1, bits):
        square = square * square
        result *= g.Where(g.BitwiseAnd(y, 1 << bit) == 0, 1, square)
    if is_natural or y.dtype.kind == "u":
        return result
    return g.Where((y < 0) & (g.Abs(x) != 1), 0, result)


def shift(x: Term, y: Term, direction: str, is_arithmetic: bool = False) -> Any:
    """ONNX shifts only unsigned numbers, and only by less than their width."""
    g, bits = x.graph, 8 * x.dtype.itemsize
    if is_arithmetic and x.dtype.kind == "i":
        signs = -(x < 0).to(x.dtype)
        return g.BitwiseXor(shift(g.BitwiseXor(x, signs), y, direction), signs)
    data, count = x.to(f"uint{bits}"), y.to(f"uint{bits}")
    moved = g.BitShift(data, g.BitwiseAnd(count, bits - 1), direction=direction)
    return (moved * (count < bits).to(data.dtype)).to(x.dtype)


def atan2(y: Term, x: Term) -> Any:
    g = x.graph
    rise, run = g.Abs(y), g.Abs(x)
    slope = g.Where(rise == run, g.Sign(run), g.Min(rise, run) / g.Max(rise, run))
    angle = g.Atan(slope.to("float32")).to(x.dtype)
    if x.dtype == "float64":  # the angle that is left over is its own tangent
        cos, sin = g.Cos(angle), g.Sin(angle)
        angle += (slope * cos - sin) / (cos + slope * sin)
    angle = g.Where(rise > run, np.pi / 2 - angle, angle)
    return copysign(g.Where(_is_negative(x), np.pi - angle, angle), y)
