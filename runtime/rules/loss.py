"""Shapes and labels, for the formulas of losses."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, require
from opwright.runtime.rules.gathering import unwrapped

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def require_shape(name: str, shape: Shape, expected: Shape) -> None:
    problem = f"{name} has shape {list(shape)}, but must have {list(expected)}"
    require(len(shape) == len(expected), problem)
    for size, wanted in zip(shape, expected, strict=True):
        require(size == wanted, problem)


def loss_shape(scores: Shape, label: Shape, soft_label: bool, axis: int) -> Shape:
    loss = (*scores[:axis], 1, *scores[axis + 1 :])
    require_shape("label", label, scores if soft_label else loss)
    return loss


def loss_divisor(shape: Shape, reduction: str) -> Dim:
    counted = {"mean": shape, "batchmean": shape[:1]}.get(reduction, ())
    return math.prod(counted)


def log_chance(chance: Tensor, rest: Tensor, epsilon: float) -> Tensor:
    """`log(chance + epsilon)`, read from `rest = 1 - chance` where that is smaller."""
    likely = rest < 0.5
    near_one = std.log1p(epsilon - std.where(likely, rest, 0))
    return std.where(likely, near_one, std.log(chance + epsilon))


def labelled(label: Tensor, ignore_index: int, classes: Dim) -> tuple[Tensor, Tensor]:
    """Which labels are ignored, and an index for each that is in range if it is valid."""
    label = label.to(dtype=INT64)
    ignored = label == ignore_index
    return ignored, unwrapped(std.where(ignored, 0, label), classes)


def class_entropy(
    scores: Tensor, label: Tensor, are_logs: bool, axis: int, ignore_index: int
) -> Tensor:
    ignored, classes = labelled(label, ignore_index, scores.shape[axis])
    picked = std.take_along_axis(scores, classes, axis)
    logs = picked if are_logs else std.log(std.where(ignored, 1, picked))
    return std.where(ignored, 0, -logs)


def soft_entropy(scores: Tensor, label: Tensor, are_logs: bool, axis: int) -> Tensor:
    # A class that cannot occur, and does not, adds nothing rather than 0 * inf.
    absent = (label == 0) & (scores == (-math.inf if are_logs else 0))
    present = std.where(absent, 0 if are_logs else 1, scores)
    logs = present if are_logs else std.log(present)
    return -std.sum(label.to(dtype=scores.dtype) * logs, axis, keepdim=True)
