"""Fourier transforms, one axis at a time, which starts faster than `fftn`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.kernels import native


def _transformed(
    xp: ArrayModule, name: str, x: Array, size: int | None, axis: int, norm: str
) -> Array:
    """NumPy does an unscaled single transform on a copy in double, and SciPy does not."""
    if not native.repays(xp, x.size):
        return getattr(xp.fft, name)(x, size, axis, norm)
    transform = getattr(import_module("scipy.fft"), name)
    # From SciPy 1.18, the rounding depends on the number of workers.
    return transform(x, size, axis, norm, workers=1)


def complex_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool
) -> Array:
    for axis in axes:
        x = _transformed(xp, "fft" if forward else "ifft", x, None, axis, norm)
    return x


def half_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool
) -> Array:
    half = _transformed(xp, "rfft" if forward else "ihfft", x, None, axes[-1], norm)
    return complex_fft(xp, half, axes[:-1], norm, forward)


def hermitian_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool, size: int
) -> Array:
    half = complex_fft(xp, x, axes[:-1], norm, forward)
    return _transformed(xp, "hfft" if forward else "irfft", half, size, axes[-1], norm)
