"""The trace that appends a node for each op."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import TYPE_CHECKING, Any, cast

from opwright.runtime.core import dispatch
from opwright.runtime.core.attributes import map_attrs
from opwright.runtime.core.capturing import Graph, captured_by
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.library import find_op, library_of, std
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Condition, Size, bystanders, listening, names_in
from opwright.runtime.core.tape import grad_mode, recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten, map_tensors, traced
from opwright.runtime.core.views import is_detached, link
from opwright.runtime.graph.inferring import Inferred, infer_call
from opwright.runtime.graph.nodes import Node, Origin, Source, Value
from opwright.runtime.graph.outside import Outside

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

# By the key that a lazy wrapper builds from its arguments as they were passed.
_calls: dict[Any, Inferred] = {}


class Recorder(Graph):
    """Collects the nodes, constants and conditions of one program."""

    def __init__(self, copies: bool = True) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.conditions: dict[Condition, Source | None] = {}
        self._overheard: list[tuple[Size, Condition | TraceError, Source | None]] = []
        self.outside = Outside(copies)
        self.source: Source | None = None  # if set, it stands for the caller's line
        self.is_open = False
        self._latest: Any = None, None  # a node, and what was inferred for it
        self.written: set[int] = set()  # ids of tensors changed with recording on
        # By the id of a code object: that object, and the line of each instruction,
        # or None if it is not the user's code.
        self._lines: dict[int, tuple[CodeType, dict[int, Source] | None]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.is_open = True
        self.outside.watch.start()
        bystanders.append(self._overhear)
        try:
            with (
                captured_by(self),
                self.as_ambient(),
                listening(self.assume),
                grad_mode(True),
            ):
                yield
        finally:
            self.is_open = False
            bystanders.remove(self._overhear)
            self.outside.watch.stop()
            self.outside.restore()

    def release(self) -> None:
        """Let go of the program, which every one of its values would keep alive."""
        self.nodes, self.conditions, self._lines = [], {}, {}
        self.outside, self._latest = Outside(False), (None, None)

    def tensor(self, value: Value) -> Tensor:
        return traced(value, value.meta)

    def value(self, tensor: Tensor) -> Value:
        """The value that `tensor` has now; a constant if it is not one of ours."""
        data = tensor._data
        if type(data) is Value:
            if data.trace is self:
                return data
            cast(Recorder, data.trace).check_open()
        return self.outside.constant(tensor, self)

    def call(self, op: Op, key: Any, inputs: Values, attrs: Values) -> Any:
        values = self._values(inputs) if key and self.is_open and recording() else None
        inferred = _calls.get(key)
        if values is None or inferred is None:
            return self._first_call(op, values is not None and key, inputs + attrs)
        for condition in inferred.conditions:
            self.assume(condition)
        metas, attrs = inferred.outputs, inferred.call.attrs
        if len(metas) != 1 or not isinstance(metas[0], TensorMeta):
            outputs = map_tensors(lambda meta: Value(meta, self), metas)
            self.nodes.append(Node(op, values, attrs, outputs, self.line(4)))
            return op.visible(map_tensors(self.tensor, outputs))
        value = Value(metas[0], self)
        self.nodes.append(Node(op, values, attrs, (value,), self.line(4)))
        result = traced(value, value.meta)
        if op.view:
            link(result, inputs[0], op, attrs)
        return result

    def _values(self, inputs: Iterable[Any]) -> Values | None:
        """The values of some inputs, unless one is stale or of another trace."""
        values: list[Any] = []
        for given in inputs:
            if given is None:
                values.append(None)
            elif type(given) is list:
                if (items := self._values(given)) is None:
                    return None
                values.append(list(items))
            elif type(data := given._data) is Value and data.trace is self:
                values.append(data)
            elif given._key is not None:
                values.append(self.outside.constant(given, self))
            else:
                return None
        return tuple(values)

    def _first_call(self, op: Op, key: Any, arguments: Values) -> Any:
        """Go the way of any trace, and remember a call that came to one plain node."""
        count = len(self.nodes)
        outputs = dispatch.apply(op, arguments)
        if key and len(self.nodes) == count + 1 and not (op.random or op.updates):
            node, inferred = self._latest
            if node is self.nodes[-1] and node.op is op and inferred.reusable:
                remember(_calls, key, inferred)
        return op.visible(outputs)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        outputs = self.append(op, inputs, attrs)
        if inputs and not recording():  # as eagerly, no gradient flows through
            stop = find_op("stop_gradient")
            return map_tensors(
                lambda t: self.append(stop, (t,), ())[0] if t._meta.inexact else t,
                outputs,
            )
        return outputs

    def append(self, op: Op, inputs: Values, attrs: Values) -> Values:
        node = self.node(op, inputs, attrs)
        self.nodes.append(node)
        return map_tensors(self.tensor, node.outputs)

    def node(self, op: Op, inputs: Values, attrs: Values) -> Node:
        """A node for this call that is not yet part of the program."""
        self.check_open()
        values = map_tensors(self.value, inputs)
        inferred = self.inferred(op, inputs, attrs)
        outputs = map_tensors(lambda meta: Value(meta, self), inferred.outputs)
        node = Node(op, values, inferred.call.attrs, outputs, self.line())
        self._latest = node, inferred
        return node

    def inferred(self, op: Op, inputs: Values, attrs: Values) -> Inferred:
        attrs = map_attrs(self._attribute, attrs)
        inferred = infer_call(op, metas_of(inputs), attrs)
        for condition in inferred.conditions:
            self.assume(condition)
        return inferred

    def keep_gradients(self, outputs: Values, origins: list[Origin], at: int) -> Values:
        """Tie each output, computed by the nodes from `at` on, to its origin."""
        makers = {n.outputs[0]: n for n in self.nodes[at:] if _is_single(n)}
        remaining = iter(origins)

        def tied(tensor: Tensor) -> Tensor:
            maker = makers.pop(tensor._data, None) if tensor._key is None else None
            if maker is None:
                [tensor] = self.append(find_op("copy_p"), (tensor,), ())
                maker = self.nodes[-1]
            maker.origin = next(remaining)
            return tensor

        return map_tensors(tied, outputs)

    def assume(self, condition: Condition) -> None:
        if condition not in self.conditions:
            self.conditions[condition] = self.line()

    def _overhear(self, size: Size, outcome: Condition | TraceError) -> None:
        self._overheard.append((size, outcome, self.line()))

    def assume_overheard(self, inputs: list[Value]) -> None:
        """Take on what other threads have assumed about the sizes of this program."""
        if self._overheard:
            values = inputs + flatten([v for node in self.nodes for v in node.outputs])
            known = names_in(*[size for value in values for size in value.meta.shape])
            for size, outcome, source in self._overheard[:]:
                if names_in(size) <= known:
                    if isinstance(outcome, TraceError):
                        raise outcome
                    self.conditions.setdefault(outcome, source)

    def stored(self, old: Tensor, new: Tensor, views: list[Tensor]) -> Tensor:
        if not old._meta.inexact:
            return new
        if not recording():
            with grad_mode(True):  # as eagerly, the tensor keeps its history
                return std.straight_through(old, old, new)
        if any(map(is_detached, views)):
            raise TraceError(
                "in a capture, a detached tensor cannot be changed in place; clone() it "
                "first, or change the original under no_grad()"
            )
        return new

    def adopt(self, tensor: Tensor) -> None:
        self.check_open()
        if recording():
            self.written.add(id(tensor))
        if getattr(tensor._data, "trace", None) is not self:
            self.outside.lend(tensor, self.line())

    def value_of(self, tensor: Tensor) -> Tensor:
        self.check_open()
        raise TraceError(
            f"this {tensor._meta} tensor is lazy and has no value yet, so Python cannot "
            "read it or branch on it; use where() to choose between values, or compute "
            "it before the capture"
        )

    def observe(self, tensor: Tensor) -> None:
        self.outside.observe(tensor)

    def check_open(self) -> None:
        if not self.is_open:
            raise TraceError(
                "this lazy tensor has escaped from a capture that is over, and has no "
                "value; return it from the captured function instead of keeping it"
            )

    def line(self, depth: int = 1) -> Source | None:
        """The innermost line of the user's, which is at least `depth` frames up."""
        if self.source is not None:
            return self.source
        frame: Any = sys._getframe(depth)
        while frame is not None:
            code = frame.f_code
            entry = self._lines.get(id(code))
            if entry is None:
                module = frame.f_globals.get("__name__") or ""
                prefixes = "opwright.", "contextlib"
                is_ours = module.startswith(prefixes) or library_of(module)
                entry = self._lines[id(code)] = code, None if is_ours else {}
            lines = entry[1]
            if lines is not None:
                source = lines.get(frame.f_lasti)
                if source is None:
                    source = Source(code.co_filename, frame.f_lineno)
                    lines[frame.f_lasti] = source
                return source
            frame = frame.f_back
        return None

    def _attribute(self, leaf: Any) -> Any:
        given: Any = leaf
        return self.value(given) if isinstance(leaf, TensorBase) else leaf


def _is_single(node: Node) -> bool:
    return len(node.outputs) == 1 and node.outputs[:1] == tuple(flatten(node.outputs))
