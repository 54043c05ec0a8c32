"""Running a kernel for a framework, on memory that it lends."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.tracing import map_tensors
from opwright.runtime.frameworks.calls import mapped


def refuse_random(op: Op, target: str) -> None:
    if op.random:
        raise KernelError(
            f"the kernel of {op.qualified_name} would not draw from {target}'s random "
            f"numbers; give the op a `formula`, or a `mapper` for {target}"
        )


def run_kernel(
    op: Op, arrays: Values, attrs: Values, axes: Sequence[int | None] = ()
) -> Values:
    """Every output as an array of its own, in row order; with `axes`, for a batch."""

    def own(array: Array) -> Array:
        is_free = array.flags.writeable and not op.view
        return np.array(array, copy=None if is_free else True, order="C")

    call = op, map_tensors(asarray, arrays), attrs
    outputs = mapped(*call, tuple(axes)) if axes else outputs_of(*call)
    return map_tensors(lambda tensor: own(tensor._data), outputs)
