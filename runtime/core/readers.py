"""Functions that read the arguments of an op, written out for its signature.

A generated wrapper has the same steps inline. A loop over the parameters would take
several times as long as a small kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from opwright.runtime.core.keys import exact, list_key
from opwright.runtime.core.op import Attr, Input
from opwright.runtime.core.spelling import for_kernel, in_key


class Reader(NamedTuple):
    key: Callable[..., Any]  # of the plan
    arrays: Callable[..., list[Any]]  # what its runner takes
    is_tracked: Callable[..., Any]  # whether some input requires a gradient


def reader(inputs: tuple[Input, ...], attrs: tuple[Attr, ...]) -> Reader:
    names = [f"a{at}" for at in range(len(inputs) + len(attrs))]
    key, arrays, nodes = [], [], []
    for name, p in zip(names, inputs, strict=False):
        if p.is_list:
            terms = (
                f"list_key({name})",
                f"[t._data for t in {name}]",
                f"any_tracked({name})",
            )
        else:
            terms = f"{name}._key", f"{name}._data", f"{name}._node"
        key.append(f"False if {name} is None else {terms[0]}")
        arrays.append(f"None if {name} is None else {terms[1]}")
        nodes += [f"({name} is not None and {terms[2]})"] * p.differentiable
    for name, attr in zip(names[len(inputs) :], attrs, strict=True):
        key.append(in_key(attr, name))
        arrays += [for_kernel(attr, name)] * attr.per_call
    bodies = (
        f"({''.join(f'({each}), ' for each in key)})",
        f"[{', '.join(arrays)}]",
        " or ".join(nodes) or "False",
    )
    return _compiled(", ".join(f"lambda {', '.join(names)}: {b}" for b in bodies))


@cache
def _compiled(source: str) -> Reader:
    # The text holds only names made here.
    names: dict[str, Any] = {"_exact": exact, "_List": list}
    names |= {"list_key": list_key, "any_tracked": any_tracked}
    return Reader(*eval(source, names))


def any_tracked(tensors: Any) -> bool:
    for each in tensors:  # noqa: SIM110 - a generator would double the cost
        if each._node:
            return True
    return False
