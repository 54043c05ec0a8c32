"""Noticing that a name through which a function reaches a tensor has been rebound."""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler.arguments import exactly
from opwright.runtime.core.tensor import TensorBase

MOST_VISITS: Final = 100_000
ATOMS: Final = (int, float, complex, str, bytes, type(None))
MISSING: Final = (AttributeError, LookupError, ValueError)
# The methods that code calls without naming them.
IMPLICIT: Final = frozenset(
    f"__{prefix}{name}__"
    for name in """call getattr getitem iter len contains bool int float index neg add sub
    mul truediv matmul pow""".split()
    for prefix in ("", "r")
)


class Binding(NamedTuple):
    """`get(holder, key)` was `value` when the function was captured."""

    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    value: Any


def all_hold(bindings: list[Binding]) -> bool:
    try:
        for get, holder, key, value in bindings:
            if (now := get(holder, key)) is not value:
                if not isinstance(now, ATOMS) or type(now) is not type(value):
                    return False
                if exactly(now) != exactly(value):
                    return False
    except MISSING:
        return False
    return True


def bindings_to(roots: list[Any], targets: Collection[int]) -> list[Binding]:
    """Each step on the ways from `roots` to the objects with these ids."""
    if not targets:
        return []
    names: set[str] = set()  # that the code seen so far uses
    arrivals: dict[int, list[tuple[int, Binding]]] = {id(root): [] for root in roots}
    queue = deque(roots)
    while queue and len(arrivals) < MOST_VISITS:
        source = queue.popleft()
        for get, holder, key in steps_from(source, names):
            try:
                value = get(holder, key)
            except MISSING:
                continue
            if not isinstance(value, ATOMS):
                if id(value) not in arrivals:
                    queue.append(value)
                step = id(source), Binding(get, holder, key, value)
                arrivals.setdefault(id(value), []).append(step)
    found: list[Binding] = []
    wanted = list(targets)
    while wanted:
        for source, binding in arrivals.pop(wanted.pop(), ()):
            wanted.append(source)
            found += [binding] * (not isinstance(binding.holder, tuple))
    return found


def names_in_code(code: CodeType) -> set[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*map(names_in_code, inner))


def steps_from(source: Any, names: set[str]) -> Iterator[tuple[Any, Any, Any]]:
    item, kind = operator.getitem, type(source)
    is_ours = str(kind.__module__).startswith("opwright.")
    if isinstance(source, dict):
        yield from [(dict.get, source, key) for key in list(source)]
        yield from attributes_of(source)
    elif isinstance(source, list | tuple | deque):
        yield from [(item, source, at) for at in range(len(source))]
        yield from attributes_of(source)
    elif kind is FunctionType:
        yield from [(getattr, c, "cell_contents") for c in source.__closure__ or ()]
        yield from [
            (getattr, source, key) for key in ("__defaults__", "__kwdefaults__")
        ]
        if not source.__globals__.get("__name__", "").startswith("opwright."):
            names.update(own := names_in_code(source.__code__))
            # For `getattr`.
            names.update([c for c in source.__code__.co_consts if type(c) is str])
            yield from [(item, source.__globals__, name) for name in own]
    elif kind is MethodType:
        yield from [(getattr, source, key) for key in ("__self__", "__func__")]
    elif kind is functools.partial:
        yield from [(getattr, source, key) for key in ("func", "args", "keywords")]
    elif isinstance(source, ModuleType):
        yield from [(item, vars(source), name) for name in names & vars(source).keys()]
    elif isinstance(source, type):
        if source.__module__ != "builtins" and not source.__module__.startswith(
            "opwright."
        ):
            keys = [key for key in vars(source) if key[:2] != "__" or key in IMPLICIT]
            yield from [(item, vars(source), key) for key in keys]
            yield from [
                (item, source.__bases__, at) for at in range(len(source.__bases__))
            ]
    elif isinstance(source, TensorBase):
        yield getattr, source, "grad"
    elif is_ours:
        yield getattr, source, "__wrapped__"
    else:
        yield from attributes_of(source)


def attributes_of(source: Any) -> Iterator[tuple[Any, Any, Any]]:
    """An instance's own, and then its class."""
    item, kind = operator.getitem, type(source)
    if str(kind.__module__).partition(".")[0] not in ("builtins", "numpy"):
        held = getattr(source, "__dict__", {})
        yield from [(dict.get, held, key) for key in list(held)]
        slots = [key for base in kind.__mro__ for key in _slots(base)]
        yield from [(getattr, source, key) for key in slots]
        yield item, (kind,), 0


def _slots(kind: type) -> list[str]:
    return [k for k, v in vars(kind).items() if type(v) is MemberDescriptorType]
