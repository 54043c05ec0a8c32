"""Checks and steps that the optimisers share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.dtypes import widened
from opwright.runtime.core.errors import DTypeError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.rules.loss import require_shape

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def updated_metas(*metas: TensorMeta | None) -> tuple[TensorMeta | None, ...]:
    return metas


def fit_param(param: TensorMeta, **others: TensorMeta | None) -> bool:
    """Refuse state that lacks the shape of `param`, or the dtype it is computed in."""
    for name, other in others.items():
        if other is not None:
            require_shape(name, other.shape, param.shape)
            if widened(other.dtype) != widened(param.dtype):
                raise DTypeError(f"{name} is {other.dtype}, but param is {param.dtype}")
    return True


def _single(value: Tensor, like: Tensor) -> Tensor:
    return (std.reshape(value, ()) if value.ndim else value).to(dtype=like.dtype)


def step_from(
    param: Tensor, master_param: Tensor, multi_precision: bool, learning_rate: Tensor
) -> tuple[Tensor, Tensor]:
    """The value that a step starts from, and the rate as a 0-d tensor of its dtype."""
    start = master_param if multi_precision else param
    return start, _single(learning_rate, start)


def unless(skip: Tensor | None, old: Any, new: Any) -> Any:
    if skip is None or new is old:
        return new
    return std.where(std.reshape(skip, ()), old, new)


def adam_moments(
    grad: Tensor,
    first: Tensor,
    second: Tensor,
    peak: Any,
    beta1: float,
    beta2: float,
    amsgrad: bool,
) -> tuple[Tensor, Tensor, Any]:
    first = beta1 * first + (1 - beta1) * grad
    second = beta2 * second + (1 - beta2) * std.square(grad)
    return first, second, std.maximum(peak, second) if amsgrad else peak


def adam_direction(
    first: Tensor, second: Tensor, beta1_pow: Tensor, beta2_pow: Tensor, epsilon: float
) -> Tensor:
    """The corrections for bias are combined first, as they are single numbers."""
    root = std.sqrt(_single(1 - beta2_pow, second))
    factor = root / _single(1 - beta1_pow, first)
    return factor * first / (std.sqrt(second) + epsilon * root)
