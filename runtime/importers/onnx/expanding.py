"""The ops that the onnx package defines as functions of other ops."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, helper

from opwright.runtime.core.errors import TraceError
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.onnx.binding import Operator


def expansion(
    operator: Operator,
    opset: int,
    node: NodeProto,
    inputs: list[Any],
    attributes: Mapping[str, AttributeProto],
) -> FunctionProto:
    """The body that the onnx package defines for this call."""
    schema: Any = operator.schema
    operator.dtypes(inputs)
    fixed = schema.function_opset_versions
    versions = fixed or schema.context_dependent_function_opset_versions
    version = max([each for each in versions if each <= opset], default=min(versions))
    if fixed:
        data = schema.get_function_with_opset_version(version)
    else:
        call = NodeProto(op_type=node.op_type, domain=node.domain, output=node.output)
        pairs = zip(node.input, inputs, strict=True)
        call.input.extend("" if each is None else name for name, each in pairs)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [_type(each).SerializeToString() for each in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), types
            )
        except (RuntimeError, onnx.shape_inference.InferenceError) as error:
            raise ProgramError(str(error)) from None
    function: FunctionProto = FunctionProto.FromString(data)
    if not function.output:
        if any(each is not None and each._meta.symbolic for each in inputs):
            raise TraceError("onnx defines it only for sizes that are numbers")
        raise ProgramError("onnx does not define it for these attributes and inputs")
    if node.op_type == "Attention":
        _mask_before_softmax(function)
    return function


def _mask_before_softmax(attention: FunctionProto) -> None:
    """Give `Softmax` zeros for a row that is wholly masked.

    The body replaces that row's NaN afterwards, but its gradient would keep them.
    """
    nodes = list(attention.node)
    [softmax] = [node for node in nodes if node.op_type == "Softmax"]
    weights, before, after = {*softmax.output}, [], [softmax]
    for node in nodes:
        if not weights.isdisjoint(node.input):
            weights.update(node.output)
            after.append(node)
        elif node is not softmax:
            before.append(node)
    for guard in [node for node in after if node.op_type == "Where"][:1]:
        scores, softmax.input[0] = softmax.input[0], "safe.scores"
        before += [
            helper.make_node("Constant", [], ["safe.float"], value_float=0.0),
            helper.make_node("CastLike", ["safe.float", scores], ["safe.zero"]),
            helper.make_node(
                "Where", [guard.input[0], "safe.zero", scores], ["safe.scores"]
            ),
        ]
        attention.ClearField("node")
        attention.node.extend(before + after)


def _type(tensor: Any) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    shape = [size if type(size) is int else str(size) for size in tensor.shape]
    code = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_type_proto(code, shape)
