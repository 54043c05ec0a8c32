"""The kernels of the random primitives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT64, widened
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.random import draw
from opwright.runtime.kernels.validity import is_all

_LARGEST_RATE = 2.0**62  # counts are drawn as int64


def uniform_drawer(
    xp: ArrayModule, out: TensorMeta, low: float, high: float, seed: int
) -> Callable[[], Array]:
    with np.errstate(all="ignore"):
        bottom, top = np.array([low, high], FLOAT64).astype(out.dtype)
        wide = widened(out.dtype) if abs(high - low) < 1e38 else FLOAT64
        if not np.isfinite([bottom, top]).all():
            raise ArgumentError(f"{out.dtype} cannot hold {low} and {high}")
        # Rounding may reach `high` itself, which the range leaves out.
        limit = xp.asarray(top if float(top) < high else np.nextafter(top, bottom))

    def unit() -> Array:
        return draw(xp, out.device, seed, "random", out.shape, wide)

    def stretched() -> Array:
        values = unit()
        values *= high - low
        values += low
        values = values.astype(out.dtype, copy=False)
        return xp.minimum(values, limit, out=values)

    return unit if (low, high) == (0, 1) and wide == out.dtype else stretched


def normal(
    xp: ArrayModule, out: TensorMeta, mean: float, std: float, seed: int
) -> Array:
    wide = widened(out.dtype) if std + abs(mean) < 1e37 else FLOAT64
    values = draw(xp, out.device, seed, "standard_normal", out.shape, wide)
    if std != 1:
        values *= std
    if mean:
        values += mean
    return values.astype(out.dtype, copy=False)


def integers(xp: ArrayModule, out: TensorMeta, low: Any, high: Any) -> Array:
    return draw(xp, out.device, 0, "integers", low, high, out.shape, out.dtype)


def poisson_counts(xp: ArrayModule, rates: Array, out: TensorMeta) -> Array:
    rates = rates.astype(FLOAT64)
    if not is_all((rates >= 0) & (rates <= _LARGEST_RATE)):
        raise ArgumentError("a rate must be between 0 and 2**62")
    return draw(xp, out.device, 0, "poisson", rates, out.shape).astype(out.dtype)
