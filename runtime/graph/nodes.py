"""What a program is made of."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from opwright.runtime.core.attributes import map_attrs
from opwright.runtime.core.errors import ArgumentError, OpError
from opwright.runtime.core.keys import spelled
from opwright.runtime.core.library import find_op, library_of
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import Traced, flatten, map_tensors


class Value(Traced):
    """A tensor of a program, defined once. It is also what a lazy tensor holds."""

    __slots__ = ("meta",)

    def __init__(self, meta: TensorMeta, trace: Any = None) -> None:
        self.meta = meta
        self.trace = trace

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.meta,)

    def __repr__(self) -> str:
        return f"<value {self.meta}>"


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin(NamedTuple):
    """The call that a value was lowered from, whose declared gradient it keeps."""

    node: Node
    position: int  # among the flattened outputs of `node`


class Node:
    """One call. Its attributes may hold symbolic sizes, and values for tensors."""

    __slots__ = ("attrs", "inputs", "op", "origin", "outputs", "source")

    def __init__(
        self,
        op: Op,
        inputs: Values,
        attrs: Values,
        outputs: Values,
        source: Source | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self.source = source
        self.origin = origin

    def reads(self) -> list[Value]:
        """The values among its inputs and attributes."""
        found = flatten(self.inputs)
        for value in self.attrs:
            if type(value) is Value:
                found.append(value)
            elif type(value) is tuple and Value in map(type, value):
                found += [each for each in value if type(each) is Value]
        return found

    def needs(self) -> list[Value]:
        """The values that must exist before it: its own, and those of its gradient."""
        return self.reads() + self.origin.node.reads() if self.origin else self.reads()

    def reading(self, replace: Callable[[Value], Value]) -> Node:
        """This call on other values, with the same outputs."""
        attrs = map_attrs(lambda a: replace(a) if type(a) is Value else a, self.attrs)
        inputs = map_tensors(replace, self.inputs)
        return Node(self.op, inputs, attrs, self.outputs, self.source, self.origin)

    def __repr__(self) -> str:
        return f"<node {self.op.qualified_name}>"


def attrs_key(attrs: Values) -> Values:
    return map_attrs(lambda a: a if type(a) is Value else spelled(a), attrs)


def op_of(function: Any) -> Op | None:
    """The op whose generated wrapper `function` is."""
    module = getattr(function, "__module__", None)
    if type(module) is str and module.endswith("ops"):
        return _op_in(module, getattr(function, "__name__", ""))
    return None


@lru_cache(maxsize=4096)
def _op_in(module: str, name: str) -> Op | None:
    library = library_of(module)
    with suppress(ArgumentError):  # an in-place form has no op of its name
        return find_op(f"{library}.{name}") if library else None
    return None


def metas_of_values(values: Values) -> Values:
    return map_tensors(lambda value: value.meta, values)


def locate(error: OpError, source: Source | None) -> None:
    """Add the user's line to an error's message."""
    if source is not None:
        # A loaded program may name any file, so only Python source is quoted.
        is_python = source.file.endswith((".py", ">"))
        text = linecache.getline(*source).strip() if is_python else ""
        error.args = (f"{error}\n  captured at {source}{text and ': '}{text}",)


class ProgramError(OpError, ValueError):
    """A program is malformed, or its file cannot be read."""
