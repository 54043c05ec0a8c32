"""The values of drawn tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, kind_of
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.verify.spec import Bounds

Rng = np.random.Generator

_REACH = 3.0  # of ordinary values
_MAGNITUDES = (2.0**-33, 0.5, 1.0, 2.5, 6.5, 20.5, 100.5, 800.0, math.inf)
_FLOATS = (0.0, 2.0, math.nan, *_MAGNITUDES, *[-size for size in _MAGNITUDES])
# Off the axes, where the side of a branch cut would depend on the sign of a zero.
_COMPLEX = (0, 1e-10 - 2e-10j, 0.5 + 0.25j, -2 + 0.125j, -2 - 0.125j, 9 - 7j, -7 + 9j)


def ordinary(rng: Rng, meta: TensorMeta, bounds: Bounds | None) -> Array:
    """Values of both signs and of moderate size, or from within `bounds`."""
    shape: Any = meta.shape
    kind = kind_of(meta.dtype)
    if kind == "bool":
        values: Any = rng.random(shape) < 0.5
    elif kind == "int":
        low, high = _finite(bounds or (-math.inf, math.inf), 5)
        limits = np.iinfo(meta.dtype)
        low, high = max(math.ceil(low), limits.min), min(math.floor(high), limits.max)
        values = rng.integers(low, max(low, high), shape, endpoint=True)
    else:
        values = _reals(rng, shape, bounds)
        if kind == "complex":
            values = values + 0.5j * _reals(rng, shape, None)
    return np.asarray(values).astype(meta.dtype)


def _reals(rng: Rng, shape: tuple[int, ...], bounds: Bounds | None) -> Any:
    if bounds is None:
        values = rng.uniform(-1, 1, shape)
        return np.copysign(0.15, values) + values * (_REACH - 0.15)
    low, high = _finite(bounds, _REACH)
    return low + (high - low) * rng.uniform(0.03, 0.97, shape)  # an end may be a pole


def _finite(bounds: Bounds, reach: float) -> Bounds:
    low, high = bounds
    if math.isinf(low):
        low = min(high, 0) - reach
    return low, max(low, 0) + reach if math.isinf(high) else high


def landmarks(dtype: DType, bounds: Bounds | None, is_first: bool) -> Array:
    """The values at which elementwise functions go wrong."""
    kind = kind_of(dtype)
    if kind == "bool":
        return np.array([False, True])
    if kind != "int":
        return np.array(_FLOATS if kind == "float" else _COMPLEX).astype(dtype)
    limits = np.iinfo(dtype)
    # A later operand may be an exponent, whose exact power would never be computed.
    extremes = (limits.min, limits.max, limits.max - 1) * (is_first or limits.bits == 8)
    low, high = bounds or (limits.min, limits.max)
    inside = [n for n in (0, 1, 2, 7, -1, -2, -7, *extremes) if low <= n <= high]
    return np.array([n for n in inside if n >= limits.min] or [low], dtype)


def _one_of(value: float) -> Callable[[Rng, Array], Array]:
    def change(rng: Rng, array: Array) -> Array:
        return np.where(
            np.arange(array.size) == rng.integers(array.size or 1), value, array.ravel()
        )

    return change


NOT_FINITE = ("nan", "inf", "-inf")
# Ways to make ordinary floating values awkward.
SPECIALS: dict[str, Callable[[Rng, Array], Array]] = {
    "zero": _one_of(0.0),
    "ties": lambda rng, array: np.trunc(array * 0.7),
    "wide": lambda rng, array: array * 3,
    "large": lambda rng, array: array * 64,
    "offset": lambda rng, array: array + 768,
    "tiny": lambda rng, array: array * 2.0**-20,
    "nan": _one_of(math.nan),
    "inf": _one_of(math.inf),
    "-inf": _one_of(-math.inf),
}
