"""Fourier transforms of tensors whose last axis holds real and imaginary parts."""

from __future__ import annotations

from typing import Any

from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import Dim, require
from opwright.runtime.importers.onnx.rules.numbers import wide
from opwright.runtime.importers.onnx.rules.structure import padded


def spectrum(x: Any, axis: int, length: Dim, inverse: int, onesided: int) -> Any:
    parts = int(x.shape[-1])
    require(parts in (1, 2), f"its last axis must have size 1 or 2, not {parts}")
    real = std.select(wide(x), -1, 0)
    imaginary = std.select(wide(x), -1, 1) if parts == 2 else std.zeros_like(real)
    signal = std.complex(real, imaginary)
    if inverse and onesided:
        return std.unsqueeze(std.fft_c2r(signal, axis, last_dim_size=length or 0), -1)
    if length is not None:
        signal = padded(signal, (0, length - x.shape[axis]), (axis,), "constant", None)
    found = std.fft_c2c(signal, axis, forward=not inverse)
    if onesided:
        found = std.strided_slice(found, axis, 0, found.shape[axis] // 2 + 1, 1)
    return std.as_real(found)
