"""`RNN`, `GRU` and `LSTM`, unrolled over the steps of their input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import require

_ACTIVATIONS = ("relu", "sigmoid", "softsign", "tanh")


class Layer(NamedTuple):
    """One direction."""

    direction: int
    weights: Any  # for the state, transposed
    bias: Any
    functions: list[Callable[[Any], Any]]
    clipped: Callable[[Any], Any]

    def gate(self, function: int, x: Any) -> Any:
        return self.functions[function](self.clipped(x))


# From a step's weighted input and the states, to the next states.
Cell: TypeAlias = Callable[[Layer, Any, list[Any]], list[Any]]


def plain_cell(layer: Layer, x: Any, states: list[Any]) -> list[Any]:
    return [layer.gate(0, x + states[0] @ layer.weights + layer.bias)]


def gated_cell(linear_before_reset: int) -> Cell:
    def cell(layer: Layer, x: Any, states: list[Any]) -> list[Any]:
        [h] = states
        x_update, x_reset, x_new = std.split_with_num(x, 3, 1)
        h_update, h_reset, h_new = std.split_with_num(
            h @ layer.weights + layer.bias, 3, 1
        )
        update = layer.gate(0, x_update + h_update)
        reset = layer.gate(0, x_reset + h_reset)
        if linear_before_reset:
            kept = reset * h_new
        else:
            last = 2 * h.shape[1]
            kept = (reset * h) @ layer.weights[:, last:] + layer.bias[last:]
        return [(1 - update) * layer.gate(1, x_new + kept) + update * h]

    return cell


def memory_cell(peepholes: Any) -> Cell:
    def cell(layer: Layer, x: Any, states: list[Any]) -> list[Any]:
        h, c = states
        gates = x + h @ layer.weights + layer.bias
        inward, outward, forget, new = std.split_with_num(gates, 4, 1)
        if peepholes is not None:
            peeps = std.split_with_num(peepholes[layer.direction], 3)
            inward, forget = inward + peeps[0] * c, forget + peeps[2] * c
        c = layer.gate(0, forget) * c + layer.gate(0, inward) * layer.gate(1, new)
        if peepholes is not None:
            outward = outward + peeps[1] * c
        return [layer.gate(0, outward) * layer.functions[2](c), c]

    return cell


def recurrent(
    cell: Cell,
    x: Any,
    w: Any,
    r: Any,
    bias: Any,
    lengths: Any,
    initial: list[Any],
    direction: str,
    activations: Sequence[str],
    clip: float | None,
    hidden_size: int | None,
    batch_first: int | None,
) -> tuple[Any, ...]:
    """Every step's output, then each last state."""
    backwards = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
    count, hidden = len(backwards), r.shape[2]
    require(w.shape[0] == count, f"it needs weights for {count} directions")
    require(hidden == (hidden_size or hidden), "hidden_size does not fit the weights")
    if unknown := [name for name in activations if name.lower() not in _ACTIVATIONS]:
        raise ArgumentError(f"activations={unknown} is not supported")
    if batch_first:
        x, *initial = [
            t if t is None else t.transpose([1, 0, 2]) for t in (x, *initial)
        ]
    if bias is None:
        bias = std.zeros([count, 2 * w.shape[1]], x.dtype)
    functions = [getattr(std, name.lower()) for name in activations]
    each_has = {1: 1, 3: 2, 4: 3}[int(w.shape[1] // hidden)]  # by the number of gates
    clipped = functools.partial(std.clip, min=-clip, max=clip) if clip else lambda t: t
    zeros, runs = std.zeros([x.shape[1], hidden], x.dtype), []
    for at, is_backward in enumerate(backwards):
        x_bias, h_bias = std.split_with_num(bias[at], 2)
        own = (functions * 2)[at * each_has :][:each_has]
        layer = Layer(at, r[at].T, h_bias, own, clipped)
        states = [zeros if each is None else each[at] for each in initial]
        steps = x @ w[at].T + x_bias
        runs.append(_unrolled(cell, layer, steps, states, lengths, is_backward))
    outputs, *lasts = [list(each) for each in zip(*runs, strict=True)]
    out = std.stack(outputs, 1)
    finals = [std.stack(each, 1 if batch_first else 0) for each in lasts]
    return std.transpose(out, [2, 0, 1, 3]) if batch_first else out, *finals


def _unrolled(
    cell: Cell, layer: Layer, x: Any, states: list[Any], lengths: Any, backward: bool
) -> list[Any]:
    """Past a sequence's length its states stay as they are, and its output is zero."""
    order, outputs = -1 if backward else 1, []
    for step in range(x.shape[0])[::order]:
        found = cell(layer, x[step], states)
        if lengths is None:
            states, output = found, found[0]
        else:
            is_live = std.unsqueeze(lengths > step, 1)
            pairs = zip(found, states, strict=True)
            states = [std.where(is_live, new, old) for new, old in pairs]
            output = std.where(is_live, found[0], 0)
        outputs.append(output)
    return [std.stack(outputs[::order]), *states]
