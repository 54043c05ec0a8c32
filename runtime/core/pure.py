"""Ops as functions that give every output and change no input.

Programs and transforms call ops this way, since they carry out writes themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from opwright.runtime.core import dispatch
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import map_tensors


def outputs_of(op: Op, inputs: Values, attrs: Values) -> Values:
    if function := wrapper_of(op):
        return (function(*inputs, *attrs),)
    updated = dict(op.updates)
    own = [
        map_tensors(std.assign, [value])[0] if p.name in updated else value
        for p, value in zip(op.inputs, inputs, strict=True)
    ]
    return dispatch.apply(op, (*own, *attrs))


@cache
def wrapper_of(op: Op) -> Callable[..., Any] | None:
    """The wrapper of `op`, if all that it does is return the one output."""
    if op.updates or op.name.endswith("_"):
        return None
    is_whole = len(op.outputs) == 1 and not op.outputs[0].intermediate
    return op.function if is_whole else None
