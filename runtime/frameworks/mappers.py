"""The mappers of standard ops that read the same in each framework, which is `xp`."""

from __future__ import annotations

from typing import Final

_UNARY = """
    abs exp expm1 log log1p log2 log10 sqrt square ceil floor
    sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh
"""
_BINARY = """
    add subtract multiply divide maximum minimum copysign
    not_equal less_equal greater_equal bitwise_and bitwise_or bitwise_xor
"""

SHARED: Final[dict[str, str]] = {
    **{name: f"xp.{name}(x)" for name in _UNARY.split()},
    **{name: f"xp.{name}(x, y)" for name in _BINARY.split()},
    "neg": "xp.negative(x)",
    "rint": "xp.round(x)",
    "trunc": "xp.trunc(input)",
    "equal": "x == y",
    "less_than": "xp.less(x, y)",
    "greater_than": "xp.greater(x, y)",
    "bitwise_not": "xp.bitwise_not(x)",
    "atan2": "xp.arctan2(x, y)",
    "where": "xp.where(condition, x, y)",
    "matmul": "xp.matmul(x.mT if transpose_x and x.ndim > 1 else x, "
    "y.mT if transpose_y and y.ndim > 1 else y)",
    "reshape": "x.reshape(shape)",
    "squeeze": "x.reshape(out.shape)",
    "unsqueeze": "x.reshape(out.shape)",
    "expand": "xp.broadcast_to(x, shape)",
    "concat": "xp.concatenate(x, axis)",
    "stack": "xp.stack(x, axis)",
    "tril": "xp.tril(x, diagonal)",
    "triu": "xp.triu(x, diagonal)",
    "nonzero": "xp.argwhere(condition)",
}

# Native gradients of these differ from the declared ones at zeros or ties.
DECLARED: Final = frozenset(
    "atan2 copysign floor_divide remainder product running_product".split()
)
