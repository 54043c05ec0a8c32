"""Importing this package adds the target: `ow.jit(f, target="npu")`."""

from typing import Any

import opwright as ow
from opwright_npu import sdk

Answer = ow.Done | ow.Unsupported


class NpuGraph(ow.Subgraph):
    def __init__(self) -> None:
        self.network = sdk.Network()

    def input(self, meta: ow.TensorMeta) -> int:
        return self.network.input()

    def constant(self, array: Any) -> int:
        return self.network.weights(array)

    def build(self, outputs: list[int]) -> Any:
        return self.network.compile(outputs)


ow.register_target("npu", NpuGraph)


def bridge(*ops: str) -> Any:
    """Register a converter that is asked only about float32."""

    def register(converter: Any) -> Any:
        def checked(graph: NpuGraph, call: Any) -> Answer:
            for operand in call.inputs:
                if operand.meta.dtype != "float32":
                    return ow.Unsupported(f"the NPU has no {operand.meta.dtype}")
            return converter(graph, call)

        return ow.register_bridge(ops, "npu")(checked)

    return register


@bridge("add", "subtract", "multiply", "fusion_elementwise_add_activation")
def eltwise(graph: NpuGraph, call: Any) -> Answer:
    activation = call.attrs.get("act_type", "none")
    if activation not in sdk.ACTIVATIONS:
        return ow.Unsupported(f"the NPU has no {activation}")
    rank, handles = call.outputs[0].ndim, []
    for operand in call.inputs:
        missing = rank - operand.meta.ndim
        if not missing:
            handles.append(operand.handle)
        elif operand.constant is not None:
            handles.append(graph.constant(operand.constant[(None,) * missing]))
        else:  # whatever was added so far is thrown away
            return ow.Unsupported("only a constant can have a lower rank")
    mode = "add" if "act_type" in call.attrs else call.op.name
    return ow.Done(graph.network.eltwise(mode, *handles, activation))


@bridge("relu", "tanh")
def activation(graph: NpuGraph, call: Any) -> Answer:
    return ow.Done(graph.network.activation(call.op.name, call.inputs[0].handle))


@bridge("matmul")
def dense(graph: NpuGraph, call: Any) -> Answer:
    x, y = call.inputs
    if y.constant is None or y.meta.ndim != 2 or call.attrs["transpose_x"]:
        return ow.Unsupported("the NPU multiplies only by a constant matrix")
    weights = y.constant.T if call.attrs["transpose_y"] else y.constant
    return ow.Done(graph.network.dense(x.handle, weights))


@bridge("mean")
def row_mean(graph: NpuGraph, call: Any) -> Answer:
    [x] = call.inputs
    if call.attrs["axis"] != (x.meta.ndim - 1,) or not call.attrs["keepdim"]:
        return ow.Unsupported("the NPU averages only the last axis, and keeps it")
    # The layer holds the length, so it is wrong for any other.
    return ow.Done(graph.network.row_mean(x.handle, x.meta.shape[-1]), rebuild=True)
