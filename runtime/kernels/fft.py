"""Fourier transforms, one axis at a time, which starts faster than `fftn`."""

from __future__ import annotations

from collections.abc import Sequence

from opwright.runtime.core.backends import Array, ArrayModule


def complex_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool
) -> Array:
    transform = xp.fft.fft if forward else xp.fft.ifft
    for axis in axes:
        x = transform(x, None, axis, norm)
    return x


def half_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool
) -> Array:
    transform = xp.fft.rfft if forward else xp.fft.ihfft
    return complex_fft(xp, transform(x, None, axes[-1], norm), axes[:-1], norm, forward)


def hermitian_fft(
    xp: ArrayModule, x: Array, axes: Sequence[int], norm: str, forward: bool, size: int
) -> Array:
    transform = xp.fft.hfft if forward else xp.fft.irfft
    return transform(complex_fft(xp, x, axes[:-1], norm, forward), size, axes[-1], norm)
