"""How each lane of a kernel accumulates its share of a reduction.

Its `kind` is the scalar op that combines two results: `add`, `mul`, `max` or `min`.
"""

from __future__ import annotations

import math

import numpy as np

from opwright.runtime.compiler.scalars import (
    FLOATS,
    Expr,
    apply,
    cast,
    const,
    fma,
    is_nan,
    node,
    select,
)


def identity(kind: str, dtype: str) -> Expr:
    if kind in ("add", "mul"):
        return const(kind == "mul", dtype)
    if dtype in FLOATS:
        return const(-math.inf if kind == "max" else math.inf, dtype)
    if dtype == "bool":
        return const(kind == "min", dtype)
    limits = np.iinfo(dtype)
    return const(limits.min if kind == "max" else limits.max, dtype)


def exact_square(x: Expr) -> Expr:
    """The square of a `float32` as a `float64`, for a sum that ends as `float32`.

    Such a sum needs no compensation. No op gives this form, so it can be told by it.
    """
    wide = cast(x, "float64")
    return fma(wide, wide, -0.0)


class Accumulator:
    """The state of one `reduce` expression, in scalar expressions.

    A target binds `held` to variables that start as `initial` and become `updated`
    at each element. It then combines the `total` of each lane with `kind`.
    """

    def __init__(self, reduction: Expr) -> None:
        [x], kind = reduction.args, reduction.value
        self.kind: str = kind
        is_float_sum = kind == "add" and x.dtype in FLOATS
        dtype = "float64" if is_float_sum else x.dtype
        a, b = (node("held", dtype, (), (reduction, at)) for at in range(2))
        self.held, self.total = [a], a
        if is_float_sum and x.op == "fma" and x is exact_square(x.args[0]):
            self.updated = [fma(x.args[0], x.args[0], a)]
        elif is_float_sum and x.dtype == "float64":
            # Knuth's two-sum: `b` collects what each addition rounded away.
            added = a + x
            part = added - a
            self.held = [a, b]
            self.updated = [added, b + ((a - (added - part)) + (x - part))]
            self.total = select(is_nan(b), a, a + b)
        elif kind in ("max", "min") and dtype in FLOATS:
            # NaN is kept apart, so that each step is one instruction deep.
            self.held = [a, b]
            is_better = x > a if kind == "max" else x < a
            self.updated = [select(is_better, x, a), select(is_nan(x), x, b)]
            self.total = select(is_nan(b), b, a)
        else:
            self.updated = [apply(kind, a, cast(x, dtype))]
        self.initial = identity(kind, dtype)
