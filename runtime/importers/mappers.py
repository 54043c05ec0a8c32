"""What `opwright generate --mappers` makes of a spec."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Param(NamedTuple):
    name: str
    type: str  # as in the spec
    default: Any = None
    choices: tuple[str, ...] = ()

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("Tensor")

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]") or self.type == "IntArray"


class Mapper(NamedTuple):
    """One op of another system. What a model leaves out is passed as None."""

    formula: Callable[..., Any]
    params: list[Param]
