"""Operands arrive checked and promoted, but not broadcast."""

import numpy as np

from opwright_sim.kernels import kernel

UNARY = {"exp": np.exp, "neg": np.negative, "tanh": np.tanh}
BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "bitwise_or": np.bitwise_or,
}

for name, ufunc in UNARY.items():
    kernel(name)(lambda xp, x, ufunc=ufunc: xp.launch(ufunc, x))

for name, ufunc in BINARY.items():
    kernel(name)(lambda xp, x, y, ufunc=ufunc: xp.launch(ufunc, x, y))


@kernel("where")
def where(xp, condition, x, y):
    return xp.launch(np.where, condition, x, y)


# A parameter that is named after an output gets that output's meta.
@kernel("sum")
def total(xp, x, *, axis, dtype, keepdim, out):
    return xp.launch(lambda x: x.sum(axis, out.dtype, keepdims=keepdim), x)


@kernel("max")
def largest(xp, x, *, axis, keepdim):
    return xp.launch(lambda x: x.max(axis, keepdims=keepdim), x)


@kernel("matmul")
def matmul(xp, x, y, *, transpose_x, transpose_y):
    def flipped(array, wanted):
        return array.mT if wanted and array.ndim > 1 else array

    return xp.launch(
        lambda x, y: flipped(x, transpose_x) @ flipped(y, transpose_y), x, y
    )
