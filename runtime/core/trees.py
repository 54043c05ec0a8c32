"""Nested tuples, lists and dicts, as transforms take and return them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias


class Branch(NamedTuple):
    """A container without its leaves. It is hashable, and compares by value."""

    kind: type  # a tuple, list or dict type, or `type(None)`
    keys: tuple[Any, ...]  # of a dict, in an order that does not depend on its own
    children: tuple[Structure, ...]


Structure: TypeAlias = "Branch | None"  # None is a leaf
_NOTHING = Branch(type(None), (), ())


def flatten_tree(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves in order, and what holds them. As in JAX, None has no leaves."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _collect(tree: Any, leaves: list[Any]) -> Structure:
    if isinstance(tree, tuple | list):
        return Branch(type(tree), (), tuple([_collect(each, leaves) for each in tree]))
    if isinstance(tree, dict):
        keys = tuple(sorted(tree, key=lambda key: (type(key).__name__, repr(key))))
        return Branch(dict, keys, tuple([_collect(tree[key], leaves) for key in keys]))
    if tree is None:
        return _NOTHING
    leaves.append(tree)
    return None


def unflatten_tree(structure: Structure, leaves: Any) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if kind is type(None):
        return None
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten_tree(tree)
    return unflatten_tree(structure, map(function, leaves))
