"""All that stops a model from being imported, said at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opwright.runtime.core.errors import OpError
from opwright.runtime.graph.nodes import ProgramError

# What a formula raises when a model gives it values that make no sense together.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Refusals:
    def __init__(self, model: str) -> None:
        self._model = model
        self._places: dict[str, list[str]] = {}  # by problem
        self.count = 0

    def add(self, problem: str, place: str = "") -> None:
        self._places.setdefault(problem, []).append(place)
        self.count += 1

    @contextmanager
    def collecting(self, subject: str, place: str = "") -> Iterator[None]:
        """Note an error in the block as a problem of `subject`, and go on."""
        try:
            yield
        except OpError as error:
            self.add(f"{subject}: {error}", place)
        except _MALFORMED as error:
            self.add(f"{subject} is malformed ({type(error).__name__}: {error})", place)

    def raise_any(self) -> None:
        lines = [
            f"\n  {problem}{_where(places)}" for problem, places in self._places.items()
        ]
        if lines:
            raise ProgramError(f"cannot import {self._model}:{''.join(lines)}")


def _where(places: list[str]) -> str:
    more = f" and {len(places) - 1} more" if places[1:] else ""
    return f" (at {places[0]}{more})" if places[0] else ""
