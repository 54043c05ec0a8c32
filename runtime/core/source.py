"""A Python function written as text, for a path on which each lookup shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Source:
    """The text holds only names made here; every value is passed by name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._values: dict[str, Any] = {"__name__": __name__}

    def value(self, value: Any) -> str:
        name = f"c{len(self._values)}"
        self._values[name] = value
        return name

    def function(self, parameters: str) -> Callable[..., Any]:
        exec("\n    ".join([f"def run({parameters}):", *self.lines]), self._values)
        run: Callable[..., Any] = self._values.pop("run")
        return run
