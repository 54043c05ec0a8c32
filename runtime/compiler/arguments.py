"""The arguments of a compiled call as keys: equal ones may yet be treated differently."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.keys import signed_repr
from opwright.runtime.core.trees import Branch, Structure, flatten_tree, unflatten_tree


def exactly(value: Any) -> Any:
    """As a key. 1, 1.0 and True differ, as do 0.0 and -0.0, and NaN equals itself."""
    kind = type(value)
    if isinstance(value, float | complex | np.inexact):
        return kind, signed_repr(value)
    if isinstance(value, tuple | frozenset):
        return kind, tuple(map(exactly, value))
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        fields = [field.name for field in dataclasses.fields(kind) if field.compare]
        return kind, value, tuple([exactly(getattr(value, name)) for name in fields])
    return kind, value


def flatten_in_order(tree: Any, leaves: list[Any], names: list[Any]) -> Structure:
    """As `flatten_tree`, but a dict keeps its order. Its keys are added to `names`."""
    keys: tuple[Any, ...] = ()
    if isinstance(tree, tuple | list):
        kind: type = type(tree)
        items = list(tree)
    elif isinstance(tree, dict):
        kind, keys, items = dict, tuple(tree), list(tree.values())
        names += [key if type(key) is str else exactly(key) for key in keys]
    elif tree is None:
        return flatten_tree(None)[1]
    else:
        leaves.append(tree)
        return None
    return Branch(
        kind, keys, tuple([flatten_in_order(x, leaves, names) for x in items])
    )


def with_tensors(tree: Any) -> Any:
    """With a tensor for each array, as a capture would see it."""
    leaves: list[Any] = []
    structure = flatten_in_order(tree, leaves, [])
    tensors = {id(x): asarray(x) for x in leaves if isinstance(x, np.ndarray)}
    if not tensors:
        return tree
    return unflatten_tree(structure, [tensors.get(id(x), x) for x in leaves])
