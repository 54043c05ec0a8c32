"""Fourier transforms, one axis at a time, which starts faster than `fftn`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta

Step: TypeAlias = Callable[[Array], Array]


def fourier(
    xp: ArrayModule,
    x: TensorMeta,
    out: TensorMeta,
    axes: Sequence[int],
    norm: str,
    forward: bool,
    is_half: bool = False,
) -> Step:
    """With `is_half`, a complex side has half a spectrum along the last of the axes."""
    is_real, name = x.dtype.kind == "f", "fft" if forward else "ifft"
    spectrum, last = out if is_real else x, axes[-1]
    whole = axes[:-1] if is_half else axes
    steps = [_step(xp, name, spectrum, axis, x.shape[axis], norm) for axis in whole]
    if is_half and is_real:
        name = "rfft" if forward else "ihfft"
        steps.insert(0, _step(xp, name, out, last, x.shape[last], norm))
    elif is_half:
        name = "hfft" if forward else "irfft"
        steps.append(_step(xp, name, out, last, out.shape[last], norm))
    return reduce(lambda first, then: lambda array: then(first(array)), steps)


def _step(
    xp: ArrayModule, name: str, out: TensorMeta, axis: int, size: int, norm: str
) -> Step:
    """NumPy's private loop, where it has one, or else the public function.

    That spends microseconds in Python.
    """
    loops: Any = getattr(np.fft, "_pocketfft_umath", None) if xp is np else None
    parity = "_n_odd" if size % 2 else "_n_even"
    loop = getattr(loops, name + parity * (name == "rfft"), None)
    if loop is None:
        return lambda array: getattr(xp.fft, name)(array, size, axis, norm)
    is_scaled = (norm == "backward") == name.startswith("i")
    count = np.array(size, np.finfo(out.dtype).dtype)
    factor = np.array(
        1 / np.sqrt(count) if norm == "ortho" else 1 / count if is_scaled else 1.0
    )
    # As in the public function, so an unscaled transform is in double precision.
    shape, dtype = out.shape, np.result_type(out.dtype, factor)

    def step(array: Array) -> Array:
        result = np.empty_like(array, dtype, "C", shape=shape)
        loop(array.swapaxes(axis, -1), factor, result.swapaxes(axis, -1))
        return result.astype(out.dtype, copy=False)

    return step
