"""Special functions that SciPy has no single ufunc for."""

from __future__ import annotations

import math
from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule

_FAR = 1e9  # from here on, SciPy's zeta function sums no series


def digamma_derivative(xp: ArrayModule, xsp: Any, x: Array, n: int) -> Array:
    if n == 0:
        return xsp.special.digamma(x)
    zeta, order, sign = xsp.special.zeta, n + 1.0, (-1.0) ** (n + 1)
    t = x.astype("float64")
    # From a negative t, zeta would step up to zero one term at a time. Those terms
    # are instead the difference of two sums over positive numbers.
    negative = t < 0
    start = xp.where(negative, t - xp.floor(t), t)
    first = zeta(order, xp.where(negative, xp.ceil(t) - t, _FAR))
    beyond = zeta(order, xp.where(negative, 1 - t, _FAR))
    total = zeta(order, start) + sign * (first - beyond)
    return (total * (sign * math.factorial(n))).astype(x.dtype)
