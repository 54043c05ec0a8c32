"""The optimisers as their papers state them. Each returns all of its new state."""

from __future__ import annotations

from typing import Any

import numpy as np


def _step(param: Any, master: Any, uses_master: bool, by: Any, *state: Any) -> Any:
    if uses_master:
        return master - by, *state, master - by
    return param - by, *state, master


def sgd(param: Any, rate: Any, grad: Any, master: Any, uses_master: bool) -> Any:
    return _step(param, master, uses_master, rate.item() * grad)


def momentum(
    param: Any,
    grad: Any,
    velocity: Any,
    rate: Any,
    master: Any,
    mu: float,
    nesterov: bool,
    decay: float,
    uses_master: bool,
    rescale: float,
) -> Any:
    grad = rescale * grad + decay * (master if uses_master else param)
    new = mu * velocity + grad
    ahead = mu**2 * velocity + (1 + mu) * grad
    by = rate.item() * (ahead if nesterov else new)
    return _step(param, master, uses_master, by, new)


def adagrad(
    param: Any,
    grad: Any,
    squares: Any,
    rate: Any,
    master: Any,
    epsilon: float,
    uses_master: bool,
) -> Any:
    squares = squares + grad**2
    by = rate.item() * grad / (squares**0.5 + epsilon)
    return _step(param, master, uses_master, by, squares)


def rmsprop(
    param: Any,
    mean_square: Any,
    grad: Any,
    moment: Any,
    rate: Any,
    mean: Any,
    master: Any,
    epsilon: float,
    decay: float,
    mu: float,
    centered: bool,
    uses_master: bool,
) -> Any:
    variance = mean_square = grad**2 + decay * (mean_square - grad**2)
    if centered:
        mean = grad + decay * (mean - grad)
        variance = np.maximum(mean_square - mean**2, 0)
    by = mu * moment + rate.item() * grad * (variance + epsilon) ** -0.5
    return _step(param, master, uses_master, by, by, mean_square, mean)


def adam(
    param: Any,
    grad: Any,
    rate: Any,
    first: Any,
    second: Any,
    peak: Any,
    power1: Any,
    power2: Any,
    master: Any,
    skip: Any,
    beta1: float,
    beta2: float,
    epsilon: float,
    uses_master: bool,
    keeps_powers: bool,
    amsgrad: bool,
    decay: float = 0.0,
) -> Any:
    if skip is not None and skip.item():
        return param, first, second, peak, power1, power2, master
    first = grad + beta1 * (first - grad)
    second = grad**2 + beta2 * (second - grad**2)
    if amsgrad:
        peak = np.maximum(peak, second)
    mean = first / (1 - power1.item())
    variance = (peak if amsgrad else second) / (1 - power2.item())
    by = rate.item() * mean / (np.sqrt(variance) + epsilon)
    by = by + rate.item() * decay * (master if uses_master else param)
    if not keeps_powers:
        power1, power2 = power1 * beta1, power2 * beta2
    return _step(param, master, uses_master, by, first, second, peak, power1, power2)
