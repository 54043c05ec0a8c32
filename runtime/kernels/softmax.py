"""Softmax, with as few passes over memory as NumPy allows."""

from __future__ import annotations

from opwright.runtime.core.backends import Array, ArrayModule


def _shifted(xp: ArrayModule, x: Array, axis: int) -> Array:
    """A new array in which no exponential can overflow."""
    if not x.size or not x.ndim:
        return xp.asarray(x - x)
    return x - xp.maximum.reduce(x, axis, None, None, True)


def softmax_along(xp: ArrayModule, x: Array, axis: int) -> Array:
    powers = _shifted(xp, x, axis)
    xp.exp(powers, powers)
    powers /= xp.add.reduce(powers, axis if x.ndim else None, None, None, True)
    return powers


def log_softmax_along(xp: ArrayModule, x: Array, axis: int) -> Array:
    shifted = _shifted(xp, x, axis)
    total = xp.add.reduce(xp.exp(shifted), axis if x.ndim else None, None, None, True)
    shifted -= xp.log(total)
    return shifted
