"""Scalar ops that every target says with other ops."""

from __future__ import annotations

import math

from opwright.runtime.compiler.scalars import (
    FLOATS,
    Expr,
    apply,
    bitcast,
    cast,
    const,
    is_nan,
    is_signed,
    select,
)


def in_basic_ops(expr: Expr) -> Expr | None:
    op, dtype = expr.op, expr.dtype
    x, y = expr.args[0], expr.args[-1]
    if op in ("max", "min"):  # of two equal values, the second
        low, high = (x, y) if op == "max" else (y, x)
        if dtype not in FLOATS:
            return select(high < low, x, y)
        if y.op == "const" and not math.isnan(y.value):
            return select(low <= high, y, x)
        return select(is_nan(x), x, select(high < low, x, y))
    if op == "ndtr":
        return apply("erfc", x * -math.sqrt(0.5)) * 0.5
    if op == "gelu_slope":
        density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return apply("ndtr", x) + select(abs(x) > 40, 0, x * density)
    if op == "not":
        return x ^ const(-1, dtype)
    if op == "neg" and dtype not in FLOATS:
        return 0 - x
    if op == "abs" and dtype not in FLOATS:
        return select(x < 0, 0 - x, x) if is_signed(dtype) else x
    if op == "cast" and x.dtype == "bfloat16":
        return bitcast(cast(bitcast(x, "uint16"), "uint32") << 16, dtype)
    if op == "cast" and dtype == "bfloat16":
        pattern = bitcast(x, "uint32")
        rounded = pattern + 0x7FFF + (pattern >> 16 & 1)
        upper = select(is_nan(x), pattern | 0x400000, rounded) >> 16
        return bitcast(cast(upper, "uint16"), dtype)
    return None
