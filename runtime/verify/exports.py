"""The route through ONNX: an op is exported, and ONNX Runtime runs the model."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from opwright.runtime.bridges.onnx.exporting import ExportError, to_onnx
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import FLOAT32, DType
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.graph.capturing import capture
from opwright.runtime.verify.cases import Case
from opwright.runtime.verify.outcomes import Inapplicable


def _carrier(dtype: DType) -> DType:
    """ONNX Runtime exchanges no bfloat16 with NumPy, so that travels as float32."""
    return FLOAT32 if dtype.name == "bfloat16" else dtype


def exported(case: Case) -> Callable[..., Values]:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise Inapplicable("it needs the onnx extra")
    from opwright.runtime.bridges.onnx.sessions import open_session

    given = flatten(case.metas)
    dtypes: list[Values] = []

    def cast(tensor: Any, dtype: DType) -> Any:
        return tensor if tensor.dtype == dtype else std.cast(tensor, dtype)

    def call(*carried: Any) -> list[Any]:
        tensors = [cast(t, meta.dtype) for t, meta in zip(carried, given, strict=True)]
        outputs = case.apply(arranged(tensors, case.metas))
        dtypes.append(map_tensors(lambda tensor: tensor.dtype, outputs))
        return [cast(tensor, _carrier(tensor.dtype)) for tensor in flatten(outputs)]

    program = capture(
        call, *[meta.replace(dtype=_carrier(meta.dtype)) for meta in given]
    )
    try:
        model = to_onnx(program)
    except ExportError as error:
        reason = next(iter(error.reasons.values()), error)
        raise Inapplicable(f"not exportable: {reason}") from None
    session = open_session(model, {}, threads=1)

    def run(*tensors: Any) -> Values:
        arrays = [np.array(t.numpy(), _carrier(t.dtype)) for t in flatten(tensors)]
        feed = {each.name: a for each, a in zip(model.graph.input, arrays, strict=True)}
        results = iter(session.run(None, feed))

        def tensor(dtype: DType) -> Any:
            result = next(results)
            return asarray(result.astype(dtype) if dtype != _carrier(dtype) else result)

        return map_tensors(tensor, dtypes[0])

    return run
