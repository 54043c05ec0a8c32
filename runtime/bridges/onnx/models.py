"""Writing a finished graph as a protobuf."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opwright.runtime.bridges.onnx import needed
from opwright.runtime.bridges.onnx.operators import (
    IR_VERSION,
    OPSET,
    element_type,
    operator,
)
from opwright.runtime.bridges.onnx.terms import SMALL, Body, Graph, Step, Term
from opwright.runtime.core.backends import Array


def bytes_of(array: Array) -> memoryview:
    """As ONNX stores them: in row-major order."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def declared(name: str, dtype: Any, shape: Sequence[Any] | None) -> Any:
    sizes = None if shape is None else [n if type(n) is int else str(n) for n in shape]
    return needed("onnx").helper.make_tensor_value_info(
        name, element_type(dtype), sizes
    )


def model_of(
    graph: Graph,
    name: str,
    input_names: Sequence[str],
    outputs: Mapping[str, Term],
    shape_of: Callable[[Term], Sequence[Any] | None],
) -> tuple[Any, dict[str, Array]]:
    """The model, and the large constants that it reads but does not yet hold."""
    onnx = needed("onnx")
    names = {term.name: n for term, n in zip(graph.inputs, input_names, strict=True)}
    steps = list(graph.steps)
    for public, term in outputs.items():
        if term.name in names or term.name in graph.constants:
            steps.append(Step("Identity", [term.name], [public], {}, "output"))
        else:
            names[term.name] = public
    live = {*outputs, *[term.name for term in outputs.values()]}
    kept = []
    for step in reversed(steps):
        if not live.isdisjoint(step.outputs):
            live.update(_reads(step))
            kept.append(step)
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="opwright")
    model.opset_import.add(domain="", version=OPSET)
    proto = model.graph
    proto.name = name
    proto.input.extend(
        [declared(names[t.name], t.dtype, t.meta.shape) for t in graph.inputs]
    )
    proto.output.extend([declared(n, t.dtype, shape_of(t)) for n, t in outputs.items()])
    _add_nodes(proto, kept[::-1], names)
    large = {}
    for key, array in graph.constants.items():
        if key in live and array.size > SMALL:
            large[key] = array
        elif key in live:
            embed(model, key, array)
    return model, large


def described(name: str, array: Array) -> dict[str, Any]:
    """The fields of an initializer, apart from its data."""
    return {"name": name, "dims": array.shape, "data_type": element_type(array.dtype)}


def embed(model: Any, name: str, array: Array) -> None:
    """Add an initializer that holds a copy of `array`."""
    tensor = model.graph.initializer.add(**described(name, array))
    tensor.raw_data = bytes(bytes_of(array))


def refer(model: Any, name: str, array: Array, **place: Any) -> None:
    """Add an initializer whose data is outside the model, at `place`."""
    tensor = model.graph.initializer.add(**described(name, array))
    tensor.data_location = tensor.EXTERNAL
    for key, value in {**place, "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))


def _reads(step: Step) -> Iterator[str]:
    yield from step.inputs
    for inner in step.attributes["body"].steps if step.operator == "Scan" else ():
        yield from inner.inputs


def _add_nodes(proto: Any, steps: Sequence[Step], names: Mapping[str, str]) -> None:
    onnx = needed("onnx")
    for step in steps:
        node = proto.node.add(
            op_type=step.operator,
            name=f"{step.label} {step.outputs[0]}",
            input=[names.get(each, each) for each in step.inputs],
            output=[names.get(each, each) for each in step.outputs],
        )
        found = operator(step.operator)
        assert found is not None
        for key, value in step.attributes.items():
            kind = found.attributes[key]
            if isinstance(value, Body):
                value = _body(value, names)
            elif kind == onnx.AttributeProto.FLOAT:
                value = float(value)
            node.attribute.append(
                onnx.helper.make_attribute(key, value, attr_type=kind)
            )


def _body(body: Body, names: Mapping[str, str]) -> Any:
    proto = needed("onnx").GraphProto(name="step")
    proto.input.extend([declared(t.name, t.dtype, None) for t in body.inputs])
    proto.output.extend([declared(t.name, t.dtype, None) for t in body.outputs])
    _add_nodes(proto, body.steps, names)
    return proto
