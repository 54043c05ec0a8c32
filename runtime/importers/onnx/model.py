"""From a model's declared inputs and outputs to a program."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import onnx

from opwright.runtime.core.creation import asarray, tensor
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.errors import ArgumentError, DTypeError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.graph.program import Program
from opwright.runtime.importers.building import Builder, NeedsCall, identifier
from opwright.runtime.importers.deferred import now_or_at_call
from opwright.runtime.importers.onnx import reading
from opwright.runtime.importers.onnx.control import PastLimit
from opwright.runtime.importers.onnx.walking import Model, Scope, Walk, opsets_of
from opwright.runtime.importers.refusals import Refusals


def import_model(
    source: Any, given: Mapping[str, Any], folder: str | os.PathLike[str] | None
) -> Program:
    is_file = isinstance(source, str | os.PathLike)
    if is_file and folder is not None:
        raise ArgumentError("a model file's external data lies in its own folder")
    label = os.fspath(source) if is_file else "the model"
    proto = reading.parse(source, label)
    folders = reading.folders_of(source) if is_file else []
    model = Model(proto, [os.path.realpath(folder)] if folder is not None else folders)
    graph, opsets = proto.graph, opsets_of(proto.opset_import)
    name = identifier(graph.name or "model")
    refusals = Refusals(label)  # of the whole model; a later build has its own
    newest = onnx.defs.onnx_opset_version()
    if opsets.get("", newest) > newest:
        refusals.add(f"it has opset {opsets['']}, and onnx here knows up to {newest}")
    declared, fixed = _inputs(graph, given, refusals)

    def build(metas: dict[str, TensorMeta], arrays: dict[str, Any]) -> Program:
        builder = Builder()
        walk = Walk(model, builder, refusals if refusals.count else Refusals(label))

        def outputs(tensors: dict[str, Any]) -> list[Any]:
            values = dict.fromkeys([*declared, *fixed]) | tensors
            values |= {k: asarray(v) for k, v in (fixed | arrays).items()}
            results: list[Any] = [None] * len(graph.output)
            try:
                results = walk.graph(graph, Scope(values, opsets))
            except PastLimit as error:
                walk.refusals.add(str(error))
            _check_outputs(graph, results, walk.refusals)
            walk.refusals.raise_any()
            if any(each is None for each in results):
                raise NeedsCall(walk.needed)
            return results

        return builder.build(name, metas, outputs)

    return now_or_at_call(name, declared, build)


def _inputs(
    graph: onnx.GraphProto, given: Mapping[str, Any], refusals: Refusals
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What each argument must be, and the array of each input that the user fixes."""
    weights = {each.name: each for each in graph.initializer}
    sparse = {each.values.name for each in graph.sparse_initializer}
    declared: dict[str, Any] = {}
    names: dict[Any, str] = {}
    for each in graph.input:
        if each.name not in weights and each.name not in sparse:
            declared[each.name] = None
            with refusals.collecting(f"input {each.name!r}"):
                declared[each.name] = _declared(each, names)
    fixed = {}
    for name, value in given.items():
        if name not in declared and name not in weights:
            raise ArgumentError(
                f"the model has no input or initializer {name!r}; its inputs are "
                + ", ".join(map(repr, declared))
            )
        if name in weights:
            dtype = reading.dtype_of(weights[name].data_type)
        elif (dtype := getattr(declared[name], "dtype", declared[name])) is None:
            continue
        if not isinstance(value, TensorMeta):
            value = tensor(value, None if hasattr(value, "dtype") else dtype).numpy()
            fixed[name] = value
        if value.dtype != dtype:
            raise DTypeError(f"input {name!r} must be {dtype}, not {value.dtype}")
        declared[name] = value
    return {k: v for k, v in declared.items() if k not in fixed}, fixed


def _declared(info: onnx.ValueInfoProto, names: dict[Any, str]) -> TensorMeta | DType:
    """An input's meta; or only its dtype, if its rank is open."""
    dtype = _dtype(info)
    if not info.type.tensor_type.HasField("shape"):
        return dtype
    shape: list[Any] = []
    for axis, dim in enumerate(info.type.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
            continue
        # Exporters write `?` and the like for sizes that have nothing in common.
        is_named = dim.dim_param not in ("", "?", "None", "-1")
        key = dim.dim_param if is_named else (info.name, axis)
        if key not in names:
            name = identifier(dim.dim_param if is_named else f"{info.name}_{axis}")
            while name in names.values():
                name += "_"
            names[key] = name
        shape.append(names[key])
    return TensorMeta(shape, dtype)


def _dtype(info: onnx.ValueInfoProto) -> DType:
    kind = info.type.WhichOneof("value")
    if kind != "tensor_type":
        raise DTypeError(
            f"only tensors are supported, and it has a {kind or 'no type'}"
        )
    return reading.dtype_of(info.type.tensor_type.elem_type)


def _check_outputs(
    graph: onnx.GraphProto, results: list[Any], refusals: Refusals
) -> None:
    for info, result in zip(graph.output, results, strict=True):
        if type(result) is list:
            refusals.add(f"output {info.name!r}: only tensors are supported")
            continue
        is_untyped = info.type.WhichOneof("value") in (None, "tensor_type")
        if is_untyped and not info.type.tensor_type.elem_type:
            continue
        with refusals.collecting(f"output {info.name!r}"):
            dtype = _dtype(info)
            if result is not None and result.dtype != dtype:
                raise DTypeError(f"it is declared {dtype}, but is {result.dtype}")
