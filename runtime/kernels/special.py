"""Special functions for which one ufunc of SciPy's is not enough."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.runners import MOST_ELEMENTS
from opwright.runtime.kernels.validity import is_all, is_surely_finite

_FAR = 1e9  # from here on, SciPy's zeta function sums no series
_LOW_ORDER = 12  # up to which a zeta that underflows means a result below 1e-290


def log_gamma(xp: ArrayModule, xsp: Any, x: Array) -> Array:
    """SciPy's is infinite for a subnormal x, and has the wrong sign at minus infinity."""
    out = xsp.special.gammaln(x)
    if is_surely_finite(xp, out):
        return out
    size = xp.absolute(x)
    return xp.where(xp.isinf(out), xp.where(size < 1, -xp.log(size), math.inf), out)


def bessel(xp: ArrayModule, plain: Any, scaled: Any, x: Array) -> Array:
    """`i0` or `i1`. SciPy's takes `exp(x)` first, which overflows before the result."""
    out = plain(x)
    if is_surely_finite(xp, out):
        return out
    near = xp.clip(x, -1e3, 1e3)
    root = xp.exp(xp.absolute(near) / 2)
    return xp.where(xp.isfinite(out), out, scaled(near) * root * root)


def digamma_derivative(xp: ArrayModule, xsp: Any, x: Array, n: int) -> Array:
    if n == 0:
        return xsp.special.digamma(x)
    zeta, order, sign = xsp.special.zeta, n + 1.0, (-1.0) ** (n + 1)
    t = x.astype("float64")
    # From a negative t, zeta would step up to zero one term at a time. Those terms
    # are instead the difference of two sums over positive numbers.
    negative = t < 0
    if xp is np and is_all(~negative):
        total = zeta(order, t)
    else:
        start = xp.where(negative, t - xp.floor(t), t)
        first = zeta(order, xp.where(negative, xp.ceil(t) - t, _FAR))
        beyond = zeta(order, xp.where(negative, 1 - t, _FAR))
        total = zeta(order, start) + sign * (first - beyond)
    out = total * (sign * math.factorial(n))
    if n > _LOW_ORDER and (is_faint := (t > 0) & (total < 1e-300)).any():
        # Its terms, dealt into this many sums, are large enough not to underflow.
        count = 2 ** math.ceil(math.log2(n / math.e))
        start = xp.where(is_faint, t, _FAR)
        sums = sum(zeta(order, (start + at) / count) for at in range(count))
        out = xp.where(
            is_faint, sums * (sign * (math.factorial(n) / count ** (n + 1))), out
        )
    return out.astype(x.dtype)


def upper_gamma(
    xp: ArrayModule, xsp: Any, out: TensorMeta
) -> Callable[[Array, Array], Array]:
    """Below one, SciPy finds the lower function ten times as fast as the upper."""
    upper: Callable[[Array, Array], Array] = xsp.special.gammaincc
    if xp is not np or out.size <= MOST_ELEMENTS or out.dtype.itemsize > 4:
        return upper

    def by_lower(a: Array, x: Array) -> Array:
        a, x = np.broadcast_arrays(a, x)
        result, is_low = np.zeros(out.shape, out.dtype), x <= 1
        result[is_low] = 1 - xsp.special.gammainc(a[is_low], x[is_low], dtype="float64")
        rest = ~(result > 2.0**-20)  # a smaller difference lacks the digits
        result[rest] = upper(a[rest], x[rest])
        return result

    return by_lower
