"""Softmax, with as few passes over memory as NumPy allows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.runners import MOST_ELEMENTS

_SHORT_ROW = 32  # NumPy is so slow to start each, that two transposes cost less


def softmax_along(
    xp: ArrayModule, x: TensorMeta, axis: int, logarithm: bool
) -> Callable[[Array], Array]:
    exp, log, largest, total = xp.exp, xp.log, xp.maximum.reduce, xp.add.reduce

    def softmax(array: Array) -> Array:
        powers = array - largest(array, axis, None, None, True)  # so none overflows
        exp(powers, powers)
        powers /= total(powers, axis, None, None, True)
        return powers

    def log_softmax(array: Array) -> Array:
        shifted = array - largest(array, axis, None, None, True)
        shifted -= log(total(exp(shifted), axis, None, None, True))
        return shifted

    if not x.size or not x.ndim:  # there is nothing to reduce
        return lambda array: array - array if logarithm else exp(array - array)
    row = x.shape[-1]
    is_last = axis == x.ndim - 1
    if xp is np and is_last and row <= _SHORT_ROW and x.size > MOST_ELEMENTS:
        down = softmax_along(xp, x.replace((row, x.size // row)), 0, logarithm)
        return lambda a: down(a.reshape(-1, row).T.copy()).T.copy().reshape(x.shape)
    return log_softmax if logarithm else softmax
