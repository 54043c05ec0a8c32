"""Facts about Python objects that were true at a capture, and how each is checked."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any, Final, NamedTuple

import numpy as np

from opwright.runtime.compiler.arguments import exactly
from opwright.runtime.core.backends import to_host

MOST_COPIED: Final = 2**22  # bytes of an array; of a larger one a digest is kept
_ATOMS: Final = {bool, int, float, complex, str, bytes, type(None), np.bool_}
CONTAINERS: Final = (OrderedDict, dict, list, tuple, set, frozenset, deque)
MISSING: Final = (AttributeError, LookupError, ValueError, RuntimeError)
_ABSENT: Final = object()


class Binding(NamedTuple):
    """`get(holder, key)` was `value` when the function was captured."""

    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    value: Any

    @property
    def place(self) -> tuple[Any, int, Any]:
        return self.get, id(self.holder), self.key


class Items(list[Any]):
    """What a container held. It stands for any other with the same items."""


def is_atom(value: Any) -> bool:
    """Whether an equal value will do as well."""
    return type(value) in _ATOMS or issubclass(type(value), np.number)


def observe(get: Callable[[Any, Any], Any], holder: Any, key: Any = None) -> Binding:
    try:
        return Binding(get, holder, key, get(holder, key))
    except MISSING:  # an empty cell or slot
        return Binding(_fails, holder, (get, key), True)


def _fails(holder: Any, reading: tuple[Any, Any]) -> bool:
    return observe(reading[0], holder, reading[1]).get is _fails


def all_hold(bindings: Iterable[Binding]) -> bool:
    try:
        for get, holder, key, then in bindings:
            if (now := get(holder, key)) is not then and not _is_same(now, then):
                return False
    except MISSING:
        return False
    return True


def _is_same(now: Any, then: Any) -> bool:
    kind = type(then)
    if type(now) is not kind:
        return False
    if kind is bytes or kind is int:
        return bool(now == then)
    if kind is Items:
        return len(now) == len(then) and (
            all(map(operator.is_, now, then)) or all(map(_is_same, now, then))
        )
    return now is then or (is_atom(now) and exactly(now) == exactly(then))


def items(holder: Any, _: Any = None) -> Items:
    """Of a dict, the keys and then the values. No method of a subclass runs."""
    kind: Any = type(holder)
    if kind not in CONTAINERS:
        kind = next(each for each in CONTAINERS if issubclass(kind, each))
    found = Items(kind.__iter__(holder))
    if issubclass(kind, dict):
        found += kind.values(holder)
    return found


def elements(array: Any, _: Any = None) -> Items:
    """The elements of an array that holds Python objects."""
    found = np.asarray(array).ravel().tolist()
    return Items([x for row in found for x in row] if array.dtype.names else found)


def memory(holder: Any, _: Any = None) -> bytes:
    array = as_array(holder)
    if array.nbytes <= MOST_COPIED:
        return array.tobytes()
    from hashlib import sha256

    digest, flags = sha256(), ("external_loop", "buffered")
    for part in np.nditer(array, flags, buffersize=2**16):  # type: ignore[arg-type]
        digest.update(part.tobytes())  # type: ignore[attr-defined]
    return digest.digest()


def as_array(holder: Any) -> np.ndarray[Any, Any]:
    """The memory of an array of any library, or of a buffer such as a `bytearray`."""
    kind = type(holder := to_host(holder))
    if issubclass(kind, np.ndarray):
        return np.asarray(holder)
    if hasattr(kind, "__dlpack__"):
        return np.from_dlpack(holder.detach().cpu() if hasattr(kind, "cpu") else holder)
    return np.asarray(memoryview(holder))


def class_of(holder: Any, _: Any = None) -> type:
    return type(holder)


def length(holder: Any, _: Any = None) -> int:
    return len(holder)


def layout(array: Any) -> tuple[Any, ...]:
    return array.shape, getattr(array, "strides", None), array.dtype


def has_layout(array: Any, then: tuple[Any, ...]) -> bool:
    return layout(array) == then


def lacks(mapping: Any, keys: frozenset[Any]) -> bool:
    return keys.isdisjoint(mapping)


def in_this_thread(local: Any, name: str) -> Any:
    return local.__dict__.get(name, _ABSENT)


def in_this_context(variable: Any, _: Any = None) -> Any:
    return variable.get()


def referent(reference: Any, _: Any = None) -> Any:
    return reference()
