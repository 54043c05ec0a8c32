"""The rules that Paddle's specs name most often, for libraries in its dialect."""

from __future__ import annotations

from typing import Any

from opwright.runtime.core.dtypes import BOOL, promote
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.shapes import broadcast


def UnchangedInferMeta(x: Any, *_: Any) -> Any:
    """One output, with the meta of the first argument."""
    return x


def GeneralUnaryGradInferMeta(*metas: Any) -> tuple[Any, ...]:
    """An output for each argument, with its meta."""
    return metas


def ElementwiseInferMeta(x: TensorMeta, y: TensorMeta, *_: Any) -> TensorMeta:
    shape = broadcast([("x", x.shape), ("y", y.shape)])
    return x.replace(shape, promote(x.dtype, y.dtype))


def CompareInferMeta(x: TensorMeta, y: TensorMeta) -> TensorMeta:
    return ElementwiseInferMeta(x, y).replace(dtype=BOOL)


UnchangedMultiInferMeta = UnchangedInferMeta
GeneralBinaryGradInferMeta = GeneralUnaryGradInferMeta
GeneralTernaryGradInferMeta = GeneralUnaryGradInferMeta
GeneralQuaternaryGradInferMeta = GeneralUnaryGradInferMeta
GeneralQuinaryGradInferMeta = GeneralUnaryGradInferMeta
LogicalBinaryInferMeta = CompareInferMeta
