"""Elementary functions in terms of the primitives, without cancellation or overflow.

The complex ones follow Kahan's "Branch cuts for complex elementary functions". They
work on the parts, so that the sign of a zero still picks the side of a cut.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.library import std

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_LARGE = 1e9  # from here on, 1 + x * x rounds to x * x in every dtype


def _folded(x: Tensor) -> tuple[Tensor, Tensor]:
    """A sign, and the magnitude of x. Unlike `abs`, it has a slope at zero."""
    sign = std.copysign(1, std.stop_gradient(x))
    return sign, sign * x


def real_sinh(x: Tensor) -> Tensor:
    sign, size = _folded(x)
    root = std.exp(size / 2)  # exp(size) overflows before the result does
    return sign * -std.expm1(-2 * size) * (root / 2) * root


def real_cosh(x: Tensor) -> Tensor:
    size = _folded(x)[1]
    root = std.exp(size / 2)
    return (1 + std.exp(-2 * size)) * (root / 2) * root


def _unless_large(x: Tensor, excess: Tensor) -> Tensor:
    """`log1p(excess)`, which for a large x has become `log(2 * x)`."""
    large = x > _LARGE
    doubled = std.log(std.where(large, x, 1)) + math.log(2)
    return std.where(large, doubled, std.log1p(excess))


def real_asinh(x: Tensor) -> Tensor:
    sign, size = _folded(x)
    t = std.clip(size, max=_LARGE)
    return sign * _unless_large(size, t + t * t / (1 + std.sqrt(1 + t * t)))


def real_acosh(x: Tensor) -> Tensor:
    return _unless_large(x, x - 1 + std.sqrt(x - 1) * std.sqrt(x + 1))


def turned(z: Tensor, direction: int) -> Tensor:
    """z times `direction * 1j`."""
    return std.complex(-direction * std.imag(z), direction * std.real(z))


def _root(z: Tensor, sign: int, shift: int) -> Tensor:
    """`sqrt(sign * z + shift)`."""
    return std.sqrt(std.complex(sign * std.real(z) + shift, sign * std.imag(z)))


def one_minus_square(x: Tensor) -> Tensor:
    """The value cancels near one unless factored, and then the slope does near zero."""
    return std.where(abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


def over_one_minus_square(grad: Tensor, z: Tensor) -> Tensor:
    """`grad / conj(1 - z * z)`. A large z divides twice, as its square could overflow."""
    large = abs(z) > _LARGE
    unit = std.conj(std.where(large, z, 1))
    rest = std.where(large, -1, one_minus_square(std.where(large, 0, z)))
    return grad / unit / unit / std.conj(rest)


def cosine_of(sine: Tensor) -> Tensor:
    """`cos(asin(sine))`."""
    if sine.dtype.kind == "c":
        return _root(sine, -1, 1) * _root(sine, 1, 1)
    return std.sqrt(one_minus_square(sine))


def complex_asin(z: Tensor) -> Tensor:
    a, b = _root(z, -1, 1), _root(z, 1, 1)
    real = std.atan2(std.real(z), std.real(a * b))
    return std.complex(real, real_asinh(std.imag(std.conj(a) * b)))


def complex_acos(z: Tensor) -> Tensor:
    a, b = _root(z, -1, 1), _root(z, 1, 1)
    real = 2 * std.atan2(std.real(a), std.real(b))
    return std.complex(real, real_asinh(std.imag(std.conj(b) * a)))


def complex_acosh(z: Tensor) -> Tensor:
    a, b = _root(z, 1, -1), _root(z, 1, 1)
    imag = 2 * std.atan2(std.imag(a), std.real(b))
    return std.complex(real_asinh(std.real(std.conj(a) * b)), imag)


def logarithm(x: Tensor, base: int) -> Tensor:
    natural = std.log(x)
    if x.dtype.kind == "c":
        parts = std.real(natural), std.imag(natural)
        return std.complex(*[part / math.log(base) for part in parts])
    # The quotient can miss a whole number by one digit, which `floor` would magnify.
    estimate = natural / math.log(base)
    whole = std.rint(estimate)
    exact = (base**whole == x) & std.isfinite(whole)
    return estimate + std.stop_gradient(std.where(exact, whole - estimate, 0))
