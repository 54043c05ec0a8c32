"""Everything that generated code uses of the runtime.

A change here that breaks generated code needs a new `library.INTERFACE`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from opwright.runtime.core.backends import Array, ArrayModule, scipy_for
from opwright.runtime.core.capturing import Graph
from opwright.runtime.core.creation import tensor
from opwright.runtime.core.dispatch import call, delegate
from opwright.runtime.core.dtypes import (
    DType,
    DTypeLike,
    Number,
    as_dtype,
    complexified,
    floating,
    promote,
    real,
    summed,
    widened,
)
from opwright.runtime.core.inference import (
    DtypeRule,
    ShapeRule,
    check,
    dtype_of,
    dtypes_of,
    run_rule,
    shape_of,
    shapes_of,
)
from opwright.runtime.core.inplace import is_storable, overwrite, rebind, stored
from opwright.runtime.core.keys import exact, frozen, metas_key, spelled
from opwright.runtime.core.library import Namespace
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Attr, Input, Op, Output, Values
from opwright.runtime.core.operands import operands, pair, unpacked
from opwright.runtime.core.pullbacks import Stageable
from opwright.runtime.core.registry import Kernel
from opwright.runtime.core.shapes import match
from opwright.runtime.core.sizes import Size, largest, smallest, surely, unknown
from opwright.runtime.core.tape import (
    Node,
    Parents,
    hollow,
    keep,
    keep_all,
    keep_result,
    meta_only,
    recording,
    undeclared,
)
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.views import link

if TYPE_CHECKING:
    import numpy as np

    from opwright.generated.tensor import Tensor

Operand: TypeAlias = "Tensor | np.ndarray[Any, Any] | np.generic | Number | list[Any]"
Scalar: TypeAlias = "Number | np.generic | Size | Tensor"
IntArray: TypeAlias = "Sequence[int | Tensor] | int | Tensor | np.ndarray[Any, Any]"
List = list  # under a name that no argument can hide
Value: TypeAlias = Any  # in a formula: a tensor, a meta or an attribute
Staged: TypeAlias = Any  # the function that a kernel expression returns

__all__ = [
    "Array",
    "ArrayModule",
    "Attr",
    "DType",
    "DTypeLike",
    "DtypeRule",
    "Graph",
    "Input",
    "IntArray",
    "Kernel",
    "List",
    "Namespace",
    "Node",
    "Number",
    "Op",
    "Operand",
    "Output",
    "Parents",
    "Scalar",
    "ShapeRule",
    "Staged",
    "TensorBase",
    "TensorMeta",
    "Value",
    "Values",
    "as_dtype",
    "call",
    "delegate",
    "check",
    "complexified",
    "dtype_of",
    "dtypes_of",
    "exact",
    "floating",
    "frozen",
    "hollow",
    "keep",
    "keep_all",
    "keep_result",
    "largest",
    "link",
    "match",
    "meta_only",
    "metas_key",
    "operands",
    "overwrite",
    "pair",
    "promote",
    "real",
    "rebind",
    "Stageable",
    "stored",
    "is_storable",
    "recording",
    "run_rule",
    "scipy_for",
    "shape_of",
    "shapes_of",
    "smallest",
    "spelled",
    "summed",
    "surely",
    "tensor",
    "undeclared",
    "unknown",
    "unpacked",
    "widened",
]
