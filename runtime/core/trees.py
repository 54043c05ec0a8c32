"""Nested tuples, lists and dicts, as transforms take and return them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias


class Branch(NamedTuple):
    """A container without its leaves. It is hashable, and compares by value."""

    kind: type  # a tuple, list or dict type, or `type(None)`
    keys: tuple[Any, ...]  # of a dict, in an order that does not depend on its own
    children: tuple[Structure, ...]


Structure: TypeAlias = "Branch | None"  # None is a leaf
_CONTAINERS = tuple, list, dict, type(None)
_NOTHING = Branch(type(None), (), ())


def flatten_tree(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves in order, and what holds them. As in JAX, None has no leaves."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _collect(tree: Any, leaves: list[Any]) -> Structure:
    if not isinstance(tree, _CONTAINERS):
        leaves.append(tree)
        return None
    if tree is None:
        return _NOTHING
    kind, keys = type(tree), ()
    if isinstance(tree, dict):
        kind, keys = dict, _ordered(tree)
        tree = map(tree.__getitem__, keys)
    children = []
    for each in tree:
        if isinstance(each, _CONTAINERS):
            children.append(_collect(each, leaves))
        else:  # most are leaves, and a call for each would double the time
            leaves.append(each)
            children.append(None)
    return Branch(kind, keys, tuple(children))


def _ordered(keys: Iterable[Any]) -> Any:
    return tuple(sorted(keys, key=lambda key: (type(key).__name__, repr(key))))


def unflatten_tree(structure: Structure, leaves: Any) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = []
    for child in children:
        items.append(next(leaves) if child is None else _build(child, leaves))
    if kind is tuple or kind is list:
        return kind(items)
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if kind is type(None):
        return None
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def count_leaves(structure: Structure) -> int:
    return 1 if structure is None else sum(map(count_leaves, structure.children))


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten_tree(tree)
    return unflatten_tree(structure, map(function, leaves))
