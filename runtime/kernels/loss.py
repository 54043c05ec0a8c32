"""Losses, in fewer passes than their formulas take."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels.gathering import check_range
from opwright.runtime.kernels.pointwise import between
from opwright.runtime.kernels.softmax import softmax_along
from opwright.runtime.kernels.validity import is_all

# From scores and labels to the picked scores, the classes, and which labels count,
# which is None if all do.
Picker: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]


def class_picker(
    xp: ArrayModule, scores: TensorMeta, axis: int, ignore_index: int
) -> Picker:
    """The labels have the shape of the scores without `axis`."""
    others = (*scores.shape[:axis], *scores.shape[axis + 1 :])
    grid = xp.ix_(*[xp.arange(size) for size in others])

    def pick(array: Array, label: Array) -> tuple[Array, Array, Array]:
        label = label.astype("int64", copy=False)
        counts = label != ignore_index
        if xp is np and is_all(counts):
            counts = None
        classes = label if counts is None else label * counts
        check_range(classes, 0, array.shape[axis])
        return array[(*grid[:axis], classes, *grid[axis:])], classes, counts

    return pick


def likelihood_loss(
    xp: ArrayModule,
    pick: Picker,
    scores: Array,
    label: Array,
    weight: Array | None,
    reduction: str,
) -> tuple[Array, Array]:
    picked, classes, counts = pick(scores, label)
    weights = None if weight is None else _counted(xp, counts, weight.take(classes))
    each = _counted(xp, counts, -picked if weight is None else -picked * weights)
    if reduction == "none":
        return each, xp.zeros((), each.dtype)
    weights = counts if weight is None else weights
    if weights is None:
        total = xp.asarray(each.size, each.dtype)
    else:
        total = xp.add.reduce(weights, None, each.dtype)
    loss = xp.add.reduce(each, None)
    if reduction == "mean":
        loss = loss / (max(each.size, 1) if weights is None else total + (total == 0))
    return loss[...], total[...]


def _counted(xp: ArrayModule, counts: Array | None, values: Array) -> Array:
    return values if counts is None else xp.where(counts, values, 0)


def cross_entropy(
    xp: ArrayModule, x: TensorMeta, use_softmax: bool, ignore_index: int, axis: int
) -> Callable[[Array, Array], tuple[Array, Array]]:
    logarithm = softmax_along(xp, x, axis, True) if use_softmax else xp.log
    pick = class_picker(xp, x, axis, ignore_index)

    def run(scores: Array, label: Array) -> tuple[Array, Array]:
        logs = logarithm(scores)
        if label.dtype.kind in "iu":
            picked, _, counts = pick(logs, label.squeeze(axis))
            loss = _counted(xp, counts, -picked).reshape(label.shape)
        else:
            absent = (label == 0) & (logs == -xp.inf)
            terms = xp.where(absent, 0, logs) * label.astype(x.dtype, copy=False)
            loss = -terms.sum(axis, keepdims=True)
        return xp.exp(logs, logs) if use_softmax else scores.copy(), loss

    return run


def logit_losses(
    xp: ArrayModule,
    x: Array,
    label: Array,
    pos_weight: Array | None,
    normalize: bool,
    ignore_index: int,
) -> Array:
    counts = label != ignore_index
    falling = -label if pos_weight is None else 1 - pos_weight - label
    line = xp.where(x > 0, 1 - label, falling) * x
    bend = xp.log1p(xp.exp(-xp.absolute(x)))
    each = line + (bend if pos_weight is None else pos_weight * bend)
    each = xp.where(counts, each, 0)
    return each / xp.maximum(counts.sum(), 1).astype(x.dtype) if normalize else each


def huber(
    xp: ArrayModule, residual: Array, low: Array, high: Array, half: Array
) -> tuple[Array, Array]:
    slope = between(xp, residual, low, high)
    return slope * (residual - slope * half), residual


def divergence(
    xp: ArrayModule, x: Array, label: Array, log_target: bool, divisor: int | None
) -> Array:
    if log_target:
        each = xp.where(label == -xp.inf, 0, xp.exp(label) * (label - x))
    else:
        each = xp.where(label <= 0, 0, label * (xp.log(label) - x))
    return each if divisor is None else each.sum() / divisor
