"""The mapper registry: how an op is said in the terms of some target.

A target is a compiler, a file format or another framework. It decides how its mappers
are called, and what a line under an op's `mapper` key means.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Final, TypeAlias, TypeVar

from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import find_op, forget_plans
from opwright.runtime.core.op import Op

F = TypeVar("F", bound=Callable[..., Any])
Mapper: TypeAlias = "Callable[..., Any] | str"

LOOPS: Final = "loops"  # the loop IR, from which `jit` makes CPU and CUDA kernels

_registered: dict[tuple[Op, str], Mapper] = {}


def register_mapper(
    name: str, target: str = LOOPS, *, override: bool = False
) -> Callable[[F], F]:
    """Register the decorated function as the mapper of an op for `target`.

    `name` is `add` for a standard op and `acme.soft_clip` for a library's. An op and
    its primitive share their mappers.
    """
    try:
        op = find_op(name).original
    except ModuleNotFoundError:
        raise ArgumentError(f"no library has an op {name!r}") from None

    def register(function: F) -> F:
        if find_mapper(op, target) is not None and not override:
            raise ArgumentError(
                f"{op.qualified_name} already has a mapper for {target}; pass "
                "override=True to replace it"
            )
        _registered[op, target] = function
        forget_plans()
        return function

    return register


def find_mapper(
    op: Op, target: str, standard: Mapping[str, Mapper] | None = None
) -> Mapper | None:
    """The registered function, or else the spec's line, or else the target's own.

    `standard` holds the mappers that a target brings, by the names of ops.
    """
    op = op.original
    declared = _registered.get((op, target)) or op.mappers.get(target)
    return declared or (standard or {}).get(op.qualified_name)
