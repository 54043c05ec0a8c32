"""Writing a lowered program as a Python function that calls a framework's own ops."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.errors import ArgumentError, KernelError
from opwright.runtime.core.mappers import Mapper
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.sizes import Size, evaluate, names_in
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.frameworks.calls import differentiable
from opwright.runtime.frameworks.lowering import declares
from opwright.runtime.graph import running
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.nodes import Node, Value, metas_of_values
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.runtime.frameworks.framework import Framework, Setting

_CALLED = re.compile(r"(?<![\w.])(torch|xp)\.(\w+)(?=\()")


class Out(NamedTuple):
    """What a mapper sees of a result, in the framework's terms."""

    shape: Shape
    dtype: Any
    device: Any


class _Code(str):
    """An expression. Inside a list or a tuple it is still spelled as itself."""

    def __repr__(self) -> str:
        return str(self)


class Source:
    """The function takes the input tensors, after the values of any named sizes."""

    def __init__(
        self, program: Program, framework: Framework, setting: Setting, tracked: bool
    ) -> None:
        self.program, self.framework = program, framework
        self.setting, self.tracked = setting, tracked
        self.scope = dict(framework.scope)
        self.lines: list[str] = []
        self._names: dict[Value, _Code] = {}
        self._kept = {*program.constants, *program.inputs}
        self.declares = False  # it tells the framework of some gradient
        # It is only pure native ops on known shapes, which a compiler can take whole.
        self.is_plain = not running.new_sizes(program)

    def function(self, takes_sizes: bool) -> Callable[..., Any]:
        program = self.program
        parameters = ["sizes"] * takes_sizes + [self._name(v) for v in program.inputs]
        if not self.is_plain:
            self.lines.append("sizes = {**sizes}" if takes_sizes else "sizes = {}")
        for value, tensor in program.constants.items():
            self._constant(value, tensor.numpy())
        for step in program.schedule.steps:
            self._step(step)
        # A result may be written to, so it cannot be a constant that we keep.
        outputs = [
            (
                _Code(f"{self._global(self.framework.copy)}({self._name(value)})")
                if value in program.borrowed
                else self._name(value)
            )
            for value in program.outputs
        ]
        stores = []
        for target, update in program.updates.items():
            store = self._global(self.framework.store)
            stores.append(f"{store}({self._name(target)}, {self._name(update.value)})")
        leaves = interleave(outputs, program.static_outputs)
        result = unflatten_tree(program.out_structure, leaves)
        body = [*self.lines, f"result = {result!r}", *stores, "return result"]
        text = "\n    ".join([f"def native({', '.join(parameters)}):", *body])
        exec(compile(text, f"<opwright.{self.framework.name}>", "exec"), self.scope)
        return self.framework.shielded(self.scope["native"], self)

    def _name(self, value: Value) -> _Code:
        return self._names.setdefault(value, _Code(f"_v{len(self._names)}"))

    def _global(self, value: Any) -> _Code:
        """Values reach the function by name, so no text of a caller's becomes code."""
        name = _Code(f"_g{len(self.scope)}")
        self.scope[name] = value
        return name

    def _local(self, expression: Any) -> str:
        if str(expression).isidentifier():
            return str(expression)
        name = f"_t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def _constant(self, value: Value, array: Any) -> None:
        framework, device = self.framework, self.setting.device
        if self.setting.is_traced:  # each trace needs tensors of its own
            make = self._global(lambda: framework.constant(array, device))
            self.lines.append(f"{self._name(value)} = {make}()")
        else:
            self.scope[self._name(value)] = framework.kept(array, device)

    def _attr(self, value: Any, native: bool) -> _Code:
        if type(value) is Value:
            read = self._global(self.framework.read)
            return _Code(f"{read}({self._name(value)}.reshape(()))")
        if isinstance(value, Size):
            return _Code(f"{self._global(evaluate)}({self._global(value)}, sizes)")
        if type(value) is tuple and any(isinstance(v, Value | Size) for v in value):
            return _Code(tuple([self._attr(each, native) for each in value]))
        if native and isinstance(value, np.dtype):
            value = self.framework.native_dtype(value)
        return self._global(value)

    def _out(self, value: Value) -> _Code:
        shape, device = value.meta.shape, self.setting.device
        rest = self.framework.native_dtype(value.meta.dtype), device
        if not value.meta.symbolic:
            return self._global(Out(shape, *rest))
        make = self._global(lambda shape: Out(shape, *rest))
        return _Code(f"{make}({self._attr(shape, True)})")

    def _step(self, step: running.Step) -> None:
        node = step.node
        targets = map_tensors(self._name, node.outputs)
        expression, is_tuple = self._call(node)
        spelled = repr(targets if is_tuple else targets[0]).replace("None", "_")
        self.lines.append(f"{spelled} = {expression}")
        for value in flatten(node.outputs) if step.binds else ():
            for axis, size in enumerate(value.meta.shape):
                if names_in(size) == {str(size)}:
                    found = f"{self._name(value)}.shape[{axis}]"
                    self.lines.append(f"sizes.setdefault({str(size)!r}, {found})")
        if step.conditions:
            program, conditions = self.program, step.conditions
            check = self._global(lambda s: running.check(program, conditions, s))
            self.lines.append(f"{check}(sizes)")
        if spent := [self._name(v) for v in step.spent if v not in self._kept]:
            self.lines.append(f"del {', '.join(spent)}")

    def _call(self, node: Node) -> tuple[str, bool]:
        """The expression for a node, and whether it gives a tuple of the outputs."""
        op, framework = node.op, self.framework
        op = op.sibling(op.twin_of) if op.twin_of else op
        metas = metas_of_values(node.inputs)
        mapper = framework.mapper(op, metas)
        is_lazy = Value in map(type, attr_leaves(node.attrs))
        if is_lazy or op.random or not (mapper or op.has_formula):
            self.is_plain = False
        function: Callable[..., Any]
        if is_lazy:  # with its attributes read, it is a call like any other
            function = partial(framework.run, outputs_of, op)
        elif self.tracked and declares(framework, op, metas):
            self.declares = True
            function = partial(differentiable, framework, op)
        elif mapper:
            return self._mapped(node, op, mapper), len(op.outputs) > 1
        else:
            function = framework.kernel(op)
        inputs = map_tensors(self._name, node.inputs)
        attrs = tuple([self._attr(value, False) for value in node.attrs])
        return f"{self._global(function)}({inputs!r}, {attrs!r})", True

    def _mapped(self, node: Node, op: Op, mapper: Mapper) -> str:
        given: dict[str, Any] = dict(
            zip(op.arguments, map_tensors(self._name, node.inputs), strict=False)
        )
        for attr, value in zip(op.attrs, node.attrs, strict=True):
            is_place = attr.type == "Place"
            given[attr.name] = self._attr(
                self.setting.device if is_place else value, True
            )
        if callable(mapper):
            text = f"{self._global(mapper)}({', '.join(map(str, given.values()))})"
        else:
            names = (*op.arguments, "out", *[f"{name}_number" for name in op.arguments])
            pieces = _pieces(op, mapper, names)
            for name in dict.fromkeys(pieces[1::2]):
                if name not in given:
                    given[name] = self._extra(node, name)
                given[name] = self._local(given[name])
            text = "".join(given[p] if at % 2 else p for at, p in enumerate(pieces))
        if mapper is self.framework.mappers.get(op.qualified_name):
            return _CALLED.sub(self._looked_up, text)
        framework, wanted = self.framework, metas_of_values(node.outputs)
        check = self._global(lambda result: _checked(framework, op, wanted, result))
        return f"{check}({text})"

    def _looked_up(self, called: re.Match[str]) -> str:
        """A function of the framework's, found now and not on every call."""
        return self._global(getattr(self.scope[called[1]], called[2]))

    def _extra(self, node: Node, name: str) -> _Code:
        """`out`, or `y_number`: `y` as a number, if it is one constant number."""
        if name == "out":
            return self._out(flatten(node.outputs)[0])
        at = node.op.arguments.index(name.removesuffix("_number"))
        value = (*node.inputs, *node.attrs)[at]
        if at >= len(node.inputs):
            is_single = type(value) is tuple and len(value) == 1
            return self._attr(value[0] if is_single else value, True)
        if value in self.program.constants and not value.meta.ndim:
            return self._global(self.program.constants[value].item())
        return self._name(value)


@cache
def _pieces(op: Op, line: str, names: tuple[str, ...]) -> list[str]:
    """A mapper's line, cut so that every second piece is one of `names`."""
    try:
        tree = ast.parse(line.strip(), mode="eval")
    except SyntaxError as error:
        raise ArgumentError(
            f"the mapper of {op.qualified_name} is no expression: {error.msg}"
        ) from None
    for each in ast.walk(tree):
        if isinstance(each, ast.Name) and each.id in names:
            each.id = f"\0{each.id}\0"
    return f"({ast.unparse(tree)})".split("\0")


def _checked(framework: Framework, op: Op, wanted: Values, result: Any) -> Any:
    """What a library's own mapper gave, which is held to the spec as a kernel is."""
    got = flatten(result if type(result) is tuple else [result])
    metas = flatten(wanted)
    if len(got) != len(metas) or not all(
        isinstance(each, framework.tensors)
        and each.dtype == framework.native_dtype(meta.dtype)
        and each.ndim == meta.ndim
        and (meta.symbolic or each.shape == meta.shape)
        for each, meta in zip(got, metas, strict=True)
    ):
        found = [f"{getattr(t, 'dtype', type(t))}{list(np.shape(t))}" for t in got]
        raise KernelError(
            f"the {framework.name} mapper of {op.qualified_name} gives "
            f"{', '.join(found)}, but the spec says {', '.join(map(str, metas))}"
        )
    return result
