"""Going through a graph's nodes, and into the functions and subgraphs that they call.

A value is a tensor, a list of them, or None if the node that makes it was refused or
waits for a call. Later nodes are then still checked, so one run finds every refusal.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from opwright.runtime.core.creation import asarray
from opwright.runtime.graph.nodes import ProgramError, Source
from opwright.runtime.importers.building import Builder, NeedsCall, weight
from opwright.runtime.importers.onnx import control, reading, sequences
from opwright.runtime.importers.onnx.binding import find_operator
from opwright.runtime.importers.onnx.expanding import expansion
from opwright.runtime.importers.refusals import Refusals

DEEPEST = 32  # functions and subgraphs within each other
_RUNNERS = control.RUNNERS | sequences.RUNNERS
_TENSORS = (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR)
_CONSTANTS = {"value_float": "float32", "value_int": "int64"}


class Model:
    """What all the programs that are built from one model share."""

    def __init__(self, proto: onnx.ModelProto, folders: list[str]) -> None:
        self.proto, self.folders = proto, folders
        self.functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        self.weights: dict[str, Any] = {}  # of the main graph


class Scope(NamedTuple):
    values: MutableMapping[str, Any]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = {}  # of the function that it is in
    absent: frozenset[str] = frozenset()  # that function's inputs that were left out
    depth: int = 0
    caller: tuple[str, str] | None = None  # the op being expanded, and its place
    runs: bool = True  # false in a branch that may never be taken

    @property
    def own(self) -> Mapping[str, Any]:
        """The values that are not those of an enclosing graph."""
        return self.values.maps[0] if isinstance(self.values, ChainMap) else self.values


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Walk:
    def __init__(self, model: Model, builder: Builder, refusals: Refusals) -> None:
        self.model, self.builder, self.refusals = model, builder, refusals
        self.needed: set[str] = set()  # the inputs whose values some node waits for
        self._added = 0

    def graph(self, graph: GraphProto, scope: Scope) -> list[Any]:
        weights = {} if scope.depth else self.model.weights
        for each in (*graph.initializer, *graph.sparse_initializer):
            name = getattr(each, "values", each).name
            if name not in scope.own:
                if name not in weights:
                    with self.refusals.collecting("an initializer", repr(name)):
                        weights[name] = self._tensor(each)
                scope.values[name] = weights.get(name)
        return self._body(graph.node, [each.name for each in graph.output], scope)

    def _tensor(self, proto: Any) -> Any:
        return weight(reading.array_of(proto, self.model.folders))

    def _body(self, nodes: Any, outputs: Iterable[str], scope: Scope) -> list[Any]:
        self._added += len(nodes) + 1 if scope.depth else 0
        if scope.depth > DEEPEST:
            raise control.PastLimit(
                f"functions and subgraphs nest more than {DEEPEST} deep"
            )
        control.check_growth(self._added)
        own = scope.own
        for at, node in enumerate(nodes):
            op = ".".join(filter(None, (_domain(str(node.domain)), str(node.op_type))))
            place = f"node {node.name!r}" if node.name else f"node {at}"
            if scope.caller:
                op, place = f"{op} in {scope.caller[0]}", scope.caller[1]
            if not scope.depth:
                self.builder.source = Source(f"{op} {node.name!r}, node", at)
            results: list[Any] | None = None
            try:
                with (
                    self.refusals.collecting(op, place),
                    self.builder.waiting_for_sizes(),
                ):
                    results = self._node(node, scope, op, place)
            except NeedsCall as needs:
                self.needed |= needs.inputs
            for position, name in enumerate(node.output):
                if name and results is not None and position >= len(results):
                    self.refusals.add(
                        f"{op}: output {position} is not supported", place
                    )
                    results = None
                if name in own:
                    self.refusals.add(f"the value {name!r} is defined twice", place)
                if name:
                    scope.values[name] = results[position] if results else None
        for name in outputs:
            if name not in scope.values:
                self.refusals.add(f"nothing defines the output {name!r}")
        return [scope.values.get(name) for name in outputs]

    def _node(
        self, node: NodeProto, scope: Scope, op: str, place: str
    ) -> list[Any] | None:
        domain, attributes = _domain(node.domain), _attributes(node, scope)
        names = ["" if name in scope.absent else name for name in node.input]
        for name in names:
            if name and name not in scope.values:
                raise ProgramError(f"no earlier node defines its input {name!r}")
        inputs = [scope.values[name] if name else None for name in names]
        is_ready = scope.runs and all(
            scope.values[name] is not None for name in names if name
        )
        inner = scope._replace(caller=scope.caller or (op, place))
        if local := self.model.functions.get((domain, node.op_type, node.overload)):
            return self._function(local, node, names, attributes, inner)
        opset = scope.opsets.get(domain, 0)
        operator = find_operator(domain, node.op_type, opset)
        runs = None if domain else _RUNNERS.get(node.op_type)
        is_constant = not domain and node.op_type == "Constant"
        if not operator or not (
            operator.mapper or operator.is_function or runs or is_constant
        ):
            version = f" in opset {opset}" if opset else ""
            self.refusals.add(f"the op {op} is not supported{version}", place)
            return None
        problems = list(operator.problems(node, attributes))
        for problem in problems:
            self.refusals.add(f"{op}: {problem}", place)
        if problems:
            return None
        attributes = operator.defaults | attributes
        if not (operator.mapper or runs or is_constant):
            if not is_ready:
                return None
            body = expansion(operator, opset, node, inputs, attributes)
            return self._function(body, node, names, attributes, inner)
        values = {name: self._value(each, scope) for name, each in attributes.items()}
        if runs:
            operator.dtypes(inputs if is_ready else [], takes_sequences=True)
            return control.run(runs, inputs if is_ready else None, values)
        if is_constant:
            return [_constant(values)]
        return operator.apply(self.builder, node, inputs, values) if is_ready else None

    def _value(self, attribute: AttributeProto, scope: Scope) -> Any:
        value = reading.value_of(attribute)
        if attribute.type == AttributeProto.GRAPH:
            return control.Body(
                value, lambda given: self._subgraph(value, given, scope)
            )
        return self._tensor(value) if attribute.type in _TENSORS else value

    def _subgraph(
        self, graph: GraphProto, given: list[Any] | None, scope: Scope
    ) -> list[Any]:
        if given is None:
            given, scope = [None] * len(graph.input), scope._replace(runs=False)
        if len(given) != len(graph.input):
            raise ProgramError(f"its subgraph must take {len(given)} inputs")
        values = dict(zip([each.name for each in graph.input], given, strict=True))
        chain = ChainMap(values, scope.values)
        return self.graph(graph, scope._replace(values=chain, depth=scope.depth + 1))

    def _function(
        self,
        function: FunctionProto,
        node: NodeProto,
        names: list[str],
        attributes: Mapping[str, AttributeProto],
        scope: Scope,
    ) -> list[Any]:
        if len(names) > len(function.input):
            raise ProgramError(f"it cannot have {len(names)} inputs")
        pairs = zip(function.input, names, strict=False)
        values = {formal: scope.values[name] for formal, name in pairs if name}
        inner = Scope(
            values,
            {**scope.opsets, **opsets_of(function.opset_import)},
            {**{each.name: each for each in function.attribute_proto}, **attributes},
            frozenset(function.input) - values.keys(),
            scope.depth + 1,
            scope.caller,
            scope.runs,
        )
        wanted = list(zip(function.output, node.output, strict=False))
        found = iter(self._body(function.node, [f for f, n in wanted if n], inner))
        return [next(found) if name else None for _, name in wanted]


def _attributes(node: NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    """By name, with the function's own in place of references to them."""
    found = {}
    for each in node.attribute:
        actual = (
            scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
        )
        if actual is not None:
            found[each.name] = actual
    return found


def _constant(values: dict[str, Any]) -> Any:
    [(name, value)] = values.items()
    if "string" in name:
        raise ProgramError("the type STRING is not supported")
    return asarray(value, _CONSTANTS.get(name.removesuffix("s")))
