"""The Python state that a function's code names, on which its capture may depend."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.closures import (
    ATOMS,
    IMPLICIT,
    MISSING,
    Binding,
    attributes_of,
    steps_from,
)
from opwright.runtime.core.tensor import TensorBase

# Each call checks all that is watched, so a data set must not be.
MOST_WATCHED: Final = 10_000
MOST_ITEMS: Final = 256  # of a container; of a longer one, only the length is watched
FEW_ITEMS: Final = 8  # of a list; so few are checked sooner one by one
MOST_BYTES: Final = 2**14  # of an array
_LIBRARIES: Final = {"opwright", "numpy", "scipy", *sys.stdlib_module_names}


def named_state(roots: list[Any]) -> list[Binding]:
    """The variables, attributes and items that the code of `roots` can reach by name."""
    found: list[Binding] = []
    names = {*IMPLICIT, "__wrapped__"}
    unnamed: list[tuple[Any, Any, Any]] = []  # attributes, until some code names them
    seen, queue = {id(root): root for root in roots}, deque(roots)

    def reach(value: Any) -> None:
        if type(value) is str:
            names.add(value)  # for `getattr`
        elif not isinstance(value, (*ATOMS, TensorBase)) and id(value) not in seen:
            queue.append(seen.setdefault(id(value), value))

    def follow(get: Any, holder: Any, key: Any, is_watched: bool) -> None:
        try:
            value = get(holder, key)
        except MISSING:
            return
        if is_watched and not isinstance(value, ModuleType):
            found.append(Binding(get, holder, key, value))
        reach(value)

    def take(source: Any, steps: Iterator[tuple[Any, Any, Any]]) -> None:
        is_code = isinstance(source, FunctionType | MethodType | partial)
        for get, holder, key in steps:
            if isinstance(holder, tuple):  # a class, or a base of one
                follow(get, holder, key, False)
            elif is_code:  # a function's variables can change, and its parts seldom do
                follow(get, holder, key, holder is not source)
            else:
                unnamed.append((get, holder, key))
        own = getattr(source, "__dict__", None)
        if type(own) is dict and not _is_library(type(source).__module__):
            instances.append(own)

    instances: list[dict[str, Any]] = []
    items_watched = 0
    while queue and len(found) + items_watched < MOST_WATCHED:
        source = queue.popleft()
        if isinstance(source, dict | list | tuple | deque | set):
            found += [] if isinstance(source, tuple) else _contents_of(source)
            for item in list(_items(source)) if len(source) <= MOST_ITEMS else ():
                items_watched += 1
                reach(item)
            take(source, attributes_of(source))
        elif type(source) is np.ndarray:
            if source.nbytes <= MOST_BYTES:
                found.append(Binding(_has_bytes, source, source.tobytes(), True))
        elif isinstance(source, FunctionType) and _is_library(
            source.__globals__.get("__name__")
        ):
            # It may wrap a function of the user's, as `grad` does.
            for cell in source.__closure__ or ():
                if callable(held := _contents(cell)):
                    reach(held)
        elif isinstance(source, property | staticmethod | classmethod):
            reach(getattr(source, "fget", None) or getattr(source, "__func__", None))
        elif isinstance(source, ModuleType):
            if not _is_library(source.__name__):
                unnamed += [(dict.get, vars(source), key) for key in list(vars(source))]
        elif not (isinstance(source, type) and _is_library(source.__module__)):
            take(source, steps_from(source, names))
        if not queue:
            for step in [step for step in unnamed if step[2] in names]:
                follow(*step, True)
            unnamed = [step for step in unnamed if step[2] not in names]
    # An attribute of a class is hidden once the instance gets its own.
    for own in instances:
        found.append(Binding(_lacks, own, frozenset(names - own.keys()), True))
    return found


def except_arrays(state: list[Binding], ids: set[int]) -> list[Binding]:
    """Without the contents of arrays that each call reads anew anyway."""
    return [b for b in state if b.get is not _has_bytes or id(b.holder) not in ids]


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _items(holder: Any) -> Iterator[Any]:
    return iter([*holder, *holder.values()] if isinstance(holder, dict) else holder)


def _contents_of(holder: Any) -> list[Binding]:
    length = Binding(_has_length, holder, len(holder), True)
    if len(holder) > MOST_ITEMS:
        return [length]
    if type(holder) is list and len(holder) <= FEW_ITEMS:
        return [
            length,
            *[Binding(operator.getitem, holder, *x) for x in enumerate(holder)],
        ]
    return [Binding(_has_items, holder, list(_items(holder)), True)]


def _has_items(holder: Any, then: list[Any]) -> bool:
    now = list(_items(holder))
    return len(now) == len(then) and all(map(operator.is_, now, then))


def _has_length(holder: Any, then: int) -> bool:
    return len(holder) == then


def _has_bytes(array: Any, then: bytes) -> bool:
    return bool(array.tobytes() == then)


def _lacks(attributes: dict[str, Any], names: frozenset[str]) -> bool:
    return attributes.keys().isdisjoint(names)
