"""The mappers of the standard primitives for the `loops` target."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler import indexing
from opwright.runtime.compiler.builder import Builder
from opwright.runtime.compiler.calls import Call, as_array
from opwright.runtime.compiler.layout import leaves, load
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.reductions import exact_square
from opwright.runtime.compiler.scalars import (
    FLOATS,
    HALVES,
    Expr,
    Unfusable,
    apply,
    bits_of,
    cast,
    const,
    is_signed,
    select,
)
from opwright.runtime.compiler.special import SPECIAL
from opwright.runtime.core.backends import quiet
from opwright.runtime.core.dtypes import as_dtype, summed, widened
from opwright.runtime.kernels.layout import filled
from opwright.runtime.native.threads import lend_cores
from opwright.runtime.rules.normalization import marked
from opwright.runtime.rules.shape import count


def _sign(b: Builder, x: Lazy) -> Lazy:
    # NumPy drops the sign of a zero, and ml_dtypes may not.
    keeps_zero = np.signbit(np.sign(np.array(-0.0).astype(as_dtype(x.dtype))))
    zero = b.where(x == 0, 0, x) if x.dtype in FLOATS and not keeps_zero else x
    return b.where(x > 0, 1, b.where(x < 0, -1, zero))


@cache
def _negative_ties(name: str, dtype: str) -> list[bool]:
    """Whether NumPy picks -0.0 from (0.0, -0.0), and from (-0.0, 0.0).

    That depends on the processor and on the dtype.
    """
    zeros = np.array([0.0, -0.0] * 32).astype(as_dtype(dtype))
    picked = getattr(np, name)(zeros, zeros[::-1].copy())
    return list(np.signbit(picked[:2].astype("float64")))


def _extreme(name: str, b: Builder, x: Lazy, y: Lazy) -> Lazy:
    if y.constant and math.isfinite(y.constant):  # no NaN, and no tie of zeros
        return b.where(x < y if name == "maximum" else x > y, y, x)
    ties = _negative_ties(name, x.dtype) if x.dtype in FLOATS else [True, False]
    if ties[0] != ties[1]:  # the builder's picks the second
        return b.apply(name[:3], *((x, y) if ties[0] else (y, x)))
    zero = -(-x + -y) if ties[0] else x + y
    return b.where((x == 0) & (y == 0), zero, b.apply(name[:3], x, y))


def _power(b: Builder, x: Lazy, y: Lazy) -> Lazy:
    if x.dtype in HALVES:
        return b.cast(_power(b, b.cast(x, "float32"), b.cast(y, "float32")), x.dtype)
    exponent = y.constant
    if exponent == 0:
        return b.full(x.shape, 1, x.dtype)
    if exponent in (1, 2, 3):
        return x if exponent == 1 else x * x if exponent == 2 else x * x * x
    if x.dtype not in FLOATS:
        raise Unfusable("it is an integer power other than 0, 1, 2 or 3")
    if exponent in (-1, 0.5):
        return b.apply("div", 1, x) if exponent == -1 else b.sqrt(x)
    if exponent is not None or any(any(e.value.strides) for e in leaves(y.roots)):
        return b.apply("pow", x, y)
    # A single exponent of one half is a square root, which differs at -0.0 and -inf.
    is_root = y == 0.5
    return b.where(is_root, b.sqrt(x), b.apply("pow", x, b.where(is_root, 1, y)))


def _gelu(b: Builder, x: Lazy, approximate: bool) -> Lazy:
    """In fewer steps than the formula, which has `erfc` between two more products."""
    if not approximate:
        return b.apply("mul", x, b.apply("ndtr", x))
    slope = -math.sqrt(8 / math.pi)
    result: Lazy = x / (b.exp(x * (x * x * (0.044715 * slope) + slope)) + 1)
    return result


def _gelu_grad(b: Builder, x: Lazy, out_grad: Lazy, approximate: bool) -> Lazy:
    """With one exponential, where the formula has two."""
    x, out_grad = (b.cast(each, widened(b.result)) for each in (x, out_grad))
    if not approximate:
        return b.apply("mul", out_grad, b.apply("gelu_slope", x))
    t = b.minimum(b.maximum(x, -40), 40)
    linear = t * math.sqrt(8 / math.pi)
    cubic = linear * t * t * 0.044715
    power = b.exp(-b.abs(linear + cubic))
    high = 1 / (power + 1)
    low = power * high
    return b.apply(
        "mul", out_grad, b.where(t < 0, low, high) + (linear + cubic * 3) * low * high
    )


def _divided(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The floored quotient and the remainder, as NumPy's `divmod` gives them."""
    if x.dtype in HALVES:
        wide = _divided(cast(x, "float32"), cast(y, "float32"))
        return cast(wide[0], x.dtype), cast(wide[1], x.dtype)
    is_zero, is_float = apply("eq", y, 0), x.dtype in FLOATS
    # The processor traps on zero, and on the lowest integer over -1.
    is_flip = apply("eq", y, -1) if is_signed(x.dtype) else const(False, "bool")
    divisor = y if is_float else select(is_zero | is_flip, 1, y)
    rest = apply("rem", x, divisor)
    is_short = apply("ne", rest, 0) & ((y < 0) ^ (rest < 0))
    remainder = select(is_short, rest + y, rest)
    quotient = (x - rest if is_float else x) / divisor - cast(is_short, x.dtype)
    if not is_float:
        return select(is_zero, 0, select(is_flip, -x, quotient)), remainder
    floor = apply("floor", quotient)
    floor = select(quotient - floor > 0.5, floor + 1, floor)
    floor = select(apply("eq", quotient, 0), apply("copysign", 0, x / y), floor)
    remainder = select(apply("eq", rest, 0), apply("copysign", 0, y), remainder)
    return select(is_zero, x / y, floor), remainder


def _shift(op: str, b: Builder, x: Lazy, y: Lazy, is_arithmetic: bool) -> Lazy:
    """A count that is negative, or past the width, shifts everything out."""
    bits = bits_of(x.dtype)
    source = x if is_arithmetic else b.cast(x, f"uint{bits}")
    fits = (y >= 0) & (y < bits)
    steps = b.cast(b.where(fits, y, bits - 1), source.dtype)
    shifted = b.map(partial(apply, op), source, steps)
    keeps_sign = op == "shr" and is_signed(source.dtype)
    return b.cast(shifted if keeps_sign else b.where(fits, shifted, 0), x.dtype)


def _total(
    kind: str, b: Builder, x: Lazy, axis: Any, keepdim: bool, dtype: Any = None
) -> Lazy:
    result = dtype or summed(as_dtype(x.dtype))
    total = b.reduce(kind, b.cast(x, widened(result)), axis, keepdim)
    # NumPy's sum starts from zero, so even that of a single -0.0 is 0.0.
    is_single = kind == "add" and np.prod(total.shape) == np.prod(x.shape)
    return b.cast(total + 0 if is_single else total, result)


def _unit_rms(b: Builder, x: Lazy, axis: Any, epsilon: float) -> tuple[Lazy, ...]:
    b.is_spread = True
    if x.dtype == "float64":
        square = b.sum(x * x, axis, True) / count(x.shape, axis)
        factor = b.apply("div", 1, b.sqrt(marked(b, square, epsilon)))
    else:
        square = b.sum(b.map(exact_square, x), axis, True) * (1 / count(x.shape, axis))
        # A row waits for its factor, and here the root and the quotient overlap.
        total = square + epsilon
        factor = b.cast(b.sqrt(total) * b.apply("div", 1, total), x.dtype)
    return x * factor, factor, b.cast(square, x.dtype)


def _first_max(b: Builder, x: Lazy, axis: int) -> Lazy:
    if not x.ndim:
        return b.full((), 0, "int64")
    b.is_spread = True
    is_best = (x == b.max(x, axis, True)) | (x != x)
    positions = indexing.positions(b, x, axis % x.ndim)
    return b.min(b.where(is_best, positions, x.shape[axis]), axis)


def _full(b: Builder, shape: Any, value: Any, dtype: Any, place: Any) -> Lazy:
    try:
        held = quiet().run(filled, np, (), value, dtype or b.result)
    except (OverflowError, TypeError, ValueError):
        raise Unfusable(f"its kernel refuses {value}") from None
    return b.full(shape, held, held.dtype)


def _matmul(b: Builder, x: Lazy, y: Lazy, transpose_x: bool, transpose_y: bool) -> Lazy:
    """BLAS, writing to memory that is reused from call to call."""
    if (
        min(x.ndim, y.ndim) < 2
        or x.dtype not in ("float32", "float64")
        or not b.is_host
    ):
        raise Unfusable("matrix products stay with their library")
    if x.ndim > 2 and y.ndim == 2 and not transpose_x:  # one large product
        rows = b.reshape(x, (int(np.prod(x.shape[:-1])), x.shape[-1]))
        product = _matmul(b, rows, y, False, transpose_y)
        return b.reshape(product, (*x.shape[:-1], product.shape[-1]))
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = (*batch, x.shape[transpose_x - 2], y.shape[-1 - transpose_y])
    operands = [as_array(b.stored(t, not _suits_blas(t))) for t in (x, y)]

    def multiply(left: Any, right: Any, out: Any) -> None:
        left = left.mT if transpose_x else left
        right = right.mT if transpose_y else right
        lend_cores()
        quiet().run(np.matmul, left, right, out)

    out = b.stores.buffer(shape, x.dtype)
    note = f"matmul({x}, {y}): matrix products stay with BLAS"
    b.stores.steps.append(Call(multiply, operands, [out], note, fills=True))
    return b.lazy(shape, load(out.whole()))


def _suits_blas(x: Lazy) -> bool:
    steps = x.access.strides[-2:] if x.access else (1, 1)
    return 1 in x.shape[-2:] or (min(steps) == 1)


def _unary(op: str) -> Callable[..., Lazy]:
    return lambda b, x: b.apply(op, x)


def _binary(op: str) -> Callable[..., Lazy]:
    return lambda b, x, y: b.apply(op, x, y)


def _same(b: Builder, x: Lazy) -> Lazy:
    return x


STANDARD: Final[dict[str, Callable[..., Any]]] = {
    **{op: _unary(op) for op in "exp expm1 log log1p tanh erf erfc sin cos".split()},
    **{op: _unary(op) for op in ("neg", "abs", "sqrt", "rint")},
    **dict.fromkeys(("assign", "stop_gradient", "conj", "real"), _same),
    **SPECIAL,
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "divide": _binary("div"),
    "copysign": _binary("copysign"),
    "equal": _binary("eq"),
    "not_equal": _binary("ne"),
    "less_than": _binary("lt"),
    "less_equal": _binary("le"),
    "bitwise_and": _binary("and"),
    "bitwise_or": _binary("or"),
    "bitwise_xor": _binary("xor"),
    "bitwise_not": _unary("not"),
    "bitwise_left_shift": partial(_shift, "shl"),
    "bitwise_right_shift": partial(_shift, "shr"),
    "floor": lambda b, x: b.floor(x) if x.dtype in FLOATS else x,
    "floor_divide": lambda b, x, y: b.map(lambda *pair: _divided(*pair)[0], x, y),
    "remainder": lambda b, x, y: b.map(lambda *pair: _divided(*pair)[1], x, y),
    "sign": _sign,
    "gelu": _gelu,
    "gelu_grad": _gelu_grad,
    "maximum": partial(_extreme, "maximum"),
    "minimum": partial(_extreme, "minimum"),
    "elementwise_pow": _power,
    "where": Builder.where,
    "cast": Builder.cast,
    "full": _full,
    "iota": lambda b, shape, dtype, place: b.cast(b.iota(shape), b.result),
    "sum": partial(_total, "add"),
    "product": partial(_total, "mul"),
    "max": Builder.max,
    "min": Builder.min,
    "unit_rms": _unit_rms,
    "first_max": _first_max,
    "reshape": Builder.reshape,
    "transpose": Builder.transpose,
    "expand": Builder.broadcast,
    "concat": lambda b, x, axis: b.concat(x, axis),
    "strided_slice": indexing.sliced,
    "slice_scatter": indexing.slice_scatter,
    "index_get": indexing.gather,
    "index_set": indexing.scatter,
    "matmul": _matmul,
}
