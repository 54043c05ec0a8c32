"""Linear algebra, by BLAS and LAPACK."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.runners import MOST_ELEMENTS, is_small
from opwright.runtime.rules.shape import as_rows


def multiplier(
    xp: ArrayModule, x: TensorMeta, y: TensorMeta, transpose_x: bool, transpose_y: bool
) -> Callable[[Array, Array], Array]:
    """The quickest function for the product of arrays with these metas."""
    flip_x, flip_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    # Only `matmul` is replayed, and only `dot` gives BLAS any strides in every NumPy.
    # But `dot` skips a factor of zero beside a NaN where an operand is one element.
    is_plain = xp is np and max(x.ndim, y.ndim) <= 2 and min(x.size, y.size) > 1
    if is_plain and is_small((x, y)):  # an outer product may still be large
        is_plain = x.size * y.size > MOST_ELEMENTS * x.shape[-1 - flip_x] ** 2
    product: Callable[[Array, Array], Array] = np.ndarray.dot if is_plain else xp.matmul
    if x.ndim > 2 and y.ndim == 2 and not flip_x:  # one large product beats many small
        rows, shape = as_rows(x.shape), (*x.shape[:-1], y.shape[0 if flip_y else 1])
        return lambda a, b: product(a.reshape(rows), b.T if flip_y else b).reshape(
            shape
        )
    if not (flip_x or flip_y):
        return product
    return lambda a, b: product(
        a.swapaxes(-1, -2) if flip_x else a, b.swapaxes(-1, -2) if flip_y else b
    )


def product_added(product: Array, addend: Array, beta: float, alpha: float) -> Array:
    if alpha != 1:
        product *= alpha
    if beta:
        product += addend if beta == 1 else addend * beta
    return product
