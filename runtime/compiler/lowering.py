"""From a program to steps: each node goes to its mapper, or else to its kernel."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler import scalars
from opwright.runtime.compiler.builder import Builder, is_costly
from opwright.runtime.compiler.calls import Call, Infallible, as_array, node_runner
from opwright.runtime.compiler.decomposition import fuses, mapper_of, short_name
from opwright.runtime.compiler.fusion import Step, schedule
from opwright.runtime.compiler.layout import Buffer, Ints, leaves, load
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.reuse import hoisted
from opwright.runtime.compiler.scalars import Unfusable
from opwright.runtime.core.backends import Array, copy_of
from opwright.runtime.core.dtypes import DType, name_of, widened
from opwright.runtime.core.errors import KernelError, OpError, blame
from opwright.runtime.core.inference import resolve
from opwright.runtime.core.mappers import Mapper
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.widening import at_least, dtype_for_attrs
from opwright.runtime.graph import running
from opwright.runtime.graph.nodes import Node, Value, metas_of_values
from opwright.runtime.graph.program import Program

LONGEST: Final = 120  # nodes in an expression, before it is stored
# What a line under `mapper` may call.
_VOCABULARY: Final = """abs broadcast cast concat copysign cos erf erfc exp expm1 floor
full iota log log1p max maximum min minimum prod reshape rint sin slice sqrt sum tanh
transpose where""".split()


class Device(NamedTuple):
    """Where kernels run, and the dtypes that they can have."""

    name: str
    dtypes: frozenset[str]
    has_masks: bool = False


class Lowered(NamedTuple):
    steps: list[Step]
    inputs: list[Buffer]
    constants: dict[Buffer, Array]
    results: list[Buffer]  # each in memory of its own


def lower(program: Program, strides: list[Ints], device: Device) -> Lowered:
    """The steps of a decomposed program, for inputs with these strides."""
    return _Context(program, device).lower(strides)


@cache
def _compiled_line(line: str) -> Any:
    return compile(line, "<mapper>", "eval")


class _Context:
    """Tracks each value of the program as a lazy tensor, or as an array that no kernel
    can read: one that is empty, complex, elsewhere, or of a size not yet known."""

    def __init__(self, program: Program, device: Device) -> None:
        self.program, self.device = program, device
        self.builder = Builder(device.dtypes, device.name == "cpu", device.has_masks)
        self.values: dict[Value, Lazy | Buffer] = {}
        self.constants: dict[Buffer, Array] = {}
        self.users: dict[Value, list[Node]] = {}
        for node in program.nodes:
            for value in dict.fromkeys(node.reads()):
                self.users.setdefault(value, []).append(node)
        # The values that must be in memory, and whether in row-major order.
        self.wanted = dict.fromkeys(program.results, False)
        for node in reversed(program.nodes):
            if not fuses(node):
                for value in node.reads():
                    self.wanted.setdefault(value, False)
            elif node.op.view and node.outputs[0] in self.wanted:
                name, is_dense = short_name(node.op), self.wanted[node.outputs[0]]
                if name == "reshape" or (name == "transpose" and not is_dense):
                    self.wanted[node.inputs[0]] = name == "reshape"

    def obstacle(self, value: Value) -> str | None:
        """Why no kernel can read or write `value`."""
        meta = value.meta
        if meta.symbolic:
            return "a size depends on data"
        if not meta.size:
            return "a tensor is empty"
        if name_of(meta.dtype) not in self.device.dtypes:
            return f"this target's kernels have no {meta.dtype}"
        if meta.device != self.device.name:
            return f"a tensor is on {meta.device}"
        return None

    def define(self, value: Value, strides: Ints | None = None) -> Buffer:
        shape, dtype = value.meta.shape, name_of(value.meta.dtype)
        if self.obstacle(value):
            buffer = self.values[value] = Buffer((), dtype)
        else:
            buffer = Buffer(shape, dtype, strides)
            self.values[value] = self.builder.lazy(shape, load(buffer.whole()))
        return buffer

    def lower(self, strides: list[Ints]) -> Lowered:
        program, stores = self.program, self.builder.stores
        inputs = list(map(self.define, program.inputs, strides))
        for value, tensor in program.constants.items():
            if value.meta.size == 1 and not self.obstacle(value):
                number = tensor.numpy().reshape(())
                self.values[value] = self.builder.full(
                    tensor.shape, number, tensor.dtype
                )
            else:
                self.constants[self.define(value)] = copy_of(
                    tensor._data, tensor.device
                )
        conditions, steps = program.schedule
        running.check(program, conditions, {})
        for step in steps:
            try:
                self.map(step)
            except Unfusable as reason:
                self.call(step, reason)
        results = [self.result(value) for value in program.results]
        order = hoisted(schedule(stores.steps, stores.after, results), results)
        return Lowered(order, inputs, self.constants, results)

    def array(self, value: Value) -> Buffer:
        held = self.values[value]
        return held if isinstance(held, Buffer) else as_array(held)

    def result(self, value: Value) -> Buffer:
        held, builder = self.values[value], self.builder
        if isinstance(held, Buffer):
            return held
        access = held.access
        if access and access.buffer and access.buffer in builder.stores.owned:
            spread = [
                n for n, step in zip(held.shape, access.strides, strict=True) if step
            ]
            if math.prod(spread) == math.prod(held.shape) == access.buffer.size:
                builder.stores.owned.remove(access.buffer)
                return as_array(held)
        return builder.copied(held)

    def call(self, step: running.Step, reason: Unfusable) -> None:
        node = step.node
        reads = [self.array(value) for value in node.reads()]
        written = [self.define(value) for value in flatten(node.outputs)]
        if not node.op.view:
            self.builder.stores.owned.update(written)
        run = node_runner(
            self.program, node, step.conditions, step.binds or step.varies
        )
        shown = ", ".join(str(value.meta) for value in node.reads())
        note = f"{short_name(node.op)}({shown}): {reason}"
        is_kept = node.op.random or step.binds
        flags = {"takes_sizes": True, "is_view": node.op.view, "is_kept": is_kept}
        flags["can_fail"] = not isinstance(reason, Infallible)
        self.builder.stores.steps.append(Call(run, reads, written, note, **flags))

    def map(self, step: running.Step) -> None:
        node, builder = step.node, self.builder
        mapper, outputs = mapper_of(node.op), flatten(node.outputs)
        if mapper is None or node.op.random:
            raise Unfusable(
                "it draws numbers" if node.op.random else "it has no mapper"
            )
        for value in (*node.reads(), *outputs):
            if reason := self.obstacle(value):
                raise Unfusable(reason)
        if step.varies or not outputs:
            raise Unfusable("an attribute is not known until the call")
        builder.result, builder.is_spread = outputs[0].meta.dtype, self.is_spread(node)
        builder.stores.ops.append(short_name(node.op))
        try:
            wide = dtype_for_attrs(node.op, metas_of_values(node.inputs), node.attrs)
            results = self.checked(node, self.run(mapper, node, wide), wide)
        except OpError as error:
            blame(error, f"in the mapper of {short_name(node.op)}")
            raise
        except Unfusable:
            del builder.stores.ops[-1:]
            raise
        for value, result in zip(outputs, results, strict=True):
            if self.is_worth_storing(value, result):
                result = builder.stored(result, self.wanted.get(value, False))
            self.values[value] = result

    def run(self, mapper: Mapper, node: Node, wide: DType | None) -> Any:
        op, builder = node.op, self.builder
        inputs = map_tensors(self.values.__getitem__, node.inputs)
        if not op.twin_of:  # a primitive's inputs are promoted already

            def promoted(x: Any, meta: Any) -> Any:
                if type(x) is list:
                    return list(map(promoted, x, meta))
                if x is None:
                    return None
                dtype = at_least(wide, meta).dtype
                return builder.cast(x, widened(dtype) if op.accumulate else dtype)

            metas = resolve(op, metas_of_values(node.inputs), node.attrs).inputs
            inputs = tuple(map(promoted, inputs, metas))
        pairs = zip(op.attrs, node.attrs, strict=True)
        attrs = {attr.name: value for attr, value in pairs if attr.name != op.align}
        if not isinstance(mapper, str):
            return mapper(builder, *inputs, **attrs)
        names: dict[str, Any] = {name: getattr(builder, name) for name in _VOCABULARY}
        names |= {"math": math, "inf": math.inf, "nan": math.nan}
        names |= dict(zip(op.arguments, inputs, strict=False)) | attrs
        try:  # the line is from a spec, whose kernels are code too
            return eval(_compiled_line(mapper), names)
        except (NameError, AttributeError, TypeError) as error:
            raise KernelError(f"{mapper}: {error}") from error

    def checked(self, node: Node, returned: Any, wide: DType | None) -> list[Lazy]:
        results = flatten(returned if type(returned) is tuple else [returned])
        metas = [value.meta for value in flatten(node.outputs)]
        if len(results) != len(metas) or not all(type(x) is Lazy for x in results):
            raise KernelError(f"it must return {len(metas)} tensors, not {returned!r}")
        for at, (x, meta) in enumerate(zip(results, metas, strict=True)):
            dtype = at_least(wide, meta).dtype
            if x.dtype == name_of(widened(dtype) if node.op.accumulate else dtype):
                x = results[at] = self.builder.cast(x, meta.dtype)
            if (x.shape, x.dtype) != (meta.shape, name_of(meta.dtype)):
                raise KernelError(f"it gave {x}, but the spec says {meta}")
        return results

    def is_spread(self, node: Node) -> bool:
        """Whether a reduction's result is soon broadcast back to its input's shape."""
        source = flatten(node.inputs)[:1]
        values: list[Value] = flatten(node.outputs)
        if not source or values[0].meta.size >= source[0].meta.size:
            return False
        size = values[0].meta.size
        for _ in range(6):
            users = [n for v in values for n in self.users.get(v, ()) if fuses(n)]
            made = [value for user in users for value in flatten(user.outputs)]
            if any(value.meta.shape == source[0].meta.shape for value in made):
                return True
            values = [value for value in dict.fromkeys(made) if value.meta.size == size]
        return False

    def is_worth_storing(self, value: Value, x: Lazy) -> bool:
        if x.access:
            return False
        nodes = scalars.walk(x.roots)
        if value in self.wanted or len(nodes) > LONGEST:
            return True
        if len(self.users.get(value, ())) < 2:
            return False
        large = [
            e for e in leaves(x.roots) if e.op == "load" and _size(e) >= value.meta.size
        ]
        return value.meta.size > 1 and bool(large) and (len(large) > 2 or is_costly(x))


def _size(leaf: scalars.Expr) -> int:
    size: int = leaf.value.buffer.size
    return size
