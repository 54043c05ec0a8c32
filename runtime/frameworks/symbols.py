"""A framework's symbolic numbers, as named sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from opwright.runtime.core.sizes import Condition, Real, named, names_in


class Symbols:
    """Asking for a value or a truth makes the framework guard its code by the answer."""

    def __init__(self, kind_of: Callable[[Any], type | None]) -> None:
        self._kind_of = kind_of
        self._names: dict[str, Any] = {}
        self.values: dict[str, Any] = {}  # by name

    def number(self, value: Any, by_name: bool) -> Any:
        """A name for `value`, or else its value. Anything not symbolic stays as it is."""
        if (kind := self._kind_of(value)) is None:
            return value
        if not by_name:
            return kind(value)
        if (text := str(value)) not in self._names:
            size = named(f"s{len(self.values)}")
            self.values[str(size)] = value
            self._names[text] = size if kind is int else Real("*", size, 1.0)
        return self._names[text]

    def attribute(self, value: Any, by_name: bool) -> Any:
        """`number` for what may be negative, which a named size never is."""
        is_whole = self._kind_of(value) is int
        return self.number(value, by_name and not (is_whole and value < 0))

    def meet(self, conditions: Iterable[Condition]) -> bool:
        """Whether those hold that do not wait for a size that depends on data."""
        known = [c for c in conditions if names_in(c.size) <= self.values.keys()]
        return all(each.holds(self.values) for each in known)
