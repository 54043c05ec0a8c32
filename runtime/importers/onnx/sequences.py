"""Sequences, as lists of tensors that exist only while a model is imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import require
from opwright.runtime.importers.building import builder


def _first(count: int, inputs: list[Any]) -> list[Any]:
    """With None for a last input that is left out."""
    return [*inputs, None][:count]


def _position(tensor: Any, items: list[Any], spare: int = 0) -> int:
    [at] = map(int, builder().numbers(tensor))
    count = len(items)
    require(-count <= at < count + spare, f"{count} tensors have no position {at}")
    return at + count if at < 0 else at


def _insert(inputs: list[Any]) -> list[Any]:
    items, tensor, position = _first(3, inputs)
    at = len(items) if position is None else _position(position, items, 1)
    return [[*items[:at], tensor, *items[at:]]]


def _erase(inputs: list[Any]) -> list[Any]:
    items, position = _first(2, inputs)
    at = _position(asarray(-1) if position is None else position, items)
    return [items[:at] + items[at + 1 :]]


def _split(inputs: list[Any], axis: int, keepdims: int) -> list[Any]:
    x, split = _first(2, inputs)
    if split is None and not keepdims:
        return [[std.select(x, axis, at) for at in range(x.shape[axis])]]
    sizes = [1] if split is None else builder().numbers(split)
    if split is None or split.ndim == 0:
        total, each = int(x.shape[axis]), int(sizes[0])
        require(each > 0, f"it cannot have parts of size {each}")
        sizes = [min(each, total - start) for start in range(0, total, each)]
    return [std.split(x, sizes, axis) if sizes else []]


def _concat(inputs: list[Any], axis: int, new_axis: int) -> list[Any]:
    return [std.stack(inputs[0], axis) if new_axis else std.concat(inputs[0], axis)]


RUNNERS: dict[str, Callable[..., list[Any]]] = {
    "ConcatFromSequence": _concat,
    "Identity": lambda inputs: inputs,
    "SequenceAt": lambda inputs: [inputs[0][_position(inputs[1], inputs[0])]],
    "SequenceConstruct": lambda inputs: [inputs],
    "SequenceEmpty": lambda inputs, dtype=None: [[]],
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda inputs: [asarray(np.int64(len(inputs[0])))],
    "SplitToSequence": _split,
}
