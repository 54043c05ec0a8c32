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
ATOMS: Final = (int, float, complex, str, bytes, type(None), np.number, np.bool_)
CONTAINERS: Final = (OrderedDict, dict, list, tuple, set, frozenset, deque)
MISSING: Final = (AttributeError, LookupError, ValueError, RuntimeError)
ABSENT: Final = object()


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
    return now is then or (issubclass(kind, ATOMS) and exactly(now) == exactly(then))


def items(holder: Any, _: Any = None) -> Items:
    """Of a dict, the keys and then the values. No method of a subclass runs."""
    kind: Any = type(holder)
    if kind not in CONTAINERS:
        kind = next(each for each in CONTAINERS if issubclass(kind, each))
    found = Items(kind.__iter__(holder))
    if issubclass(kind, dict):
        found += kind.values(holder)
    return found


def objects(array: Any, _: Any = None) -> Items:
    """The elements of an array that holds Python objects."""
    elements = np.asarray(array).ravel().tolist()
    return Items(
        [x for row in elements for x in row] if array.dtype.names else elements
    )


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
    if hasattr(type(holder), "__dlpack__") and not isinstance(holder, np.ndarray):
        holder = holder.detach().cpu() if hasattr(holder, "detach") else to_host(holder)
        return np.from_dlpack(holder)
    return np.asarray(holder if isinstance(holder, np.ndarray) else memoryview(holder))


def length(holder: Any, _: Any = None) -> int:
    return len(holder)


def has_layout(array: Any, layout: tuple[Any, ...]) -> bool:
    return bool((array.shape, array.strides, array.dtype) == layout)


def lacks(mapping: Any, keys: frozenset[Any]) -> bool:
    return bool(mapping.keys().isdisjoint(keys))


def in_this_thread(local: Any, name: str) -> Any:
    return local.__dict__.get(name, ABSENT)
