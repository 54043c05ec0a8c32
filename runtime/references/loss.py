"""Losses over classes, one label at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special


def nll_loss(
    scores: Any, label: Any, weight: Any, ignore_index: int, reduction: str
) -> tuple[Any, Any]:
    each, total = np.zeros(label.shape), 0.0
    for at in np.ndindex(label.shape):
        if label[at] != ignore_index:
            share = 1 if weight is None else weight[label[at]]
            each[at] = -share * scores[at[0], label[at], *at[1:]]
            total += share
    if reduction == "none":
        return each, 0.0
    return each.sum() / (total if total and reduction == "mean" else 1), total


def cross_entropy(
    x: Any,
    label: Any,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Any, Any]:
    chances = scipy.special.softmax(x, axis) if use_softmax and x.size else x
    if not soft_label:
        label = (np.indices(x.shape)[axis] == label) & (label != ignore_index)
    counts = (label != 0) | (soft_label & (chances != 0))
    terms = np.where(counts, label * np.log(chances), 0)
    return chances, -terms.sum(axis, keepdims=True)
