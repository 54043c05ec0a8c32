"""Fourier transforms, one axis at a time, which starts faster than `fftn`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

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
    last = axes[-1]
    whole = axes[:-1] if is_half else axes
    steps = [_step(xp, name, axis, x.shape[axis], norm) for axis in whole]
    if is_half and is_real:
        name = "rfft" if forward else "ihfft"
        steps.insert(0, _step(xp, name, last, x.shape[last], norm))
    elif is_half:
        name = "hfft" if forward else "irfft"
        steps.append(_step(xp, name, last, out.shape[last], norm))
    return reduce(lambda first, then: lambda array: then(first(array)), steps)


def _step(xp: ArrayModule, name: str, axis: int, size: int, norm: str) -> Step:
    transform = getattr(xp.fft, name)
    return lambda array: transform(array, size, axis, norm)
