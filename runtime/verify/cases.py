"""One call of an op, held as NumPy arrays so that it can be run in many ways."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opwright.runtime.core import dispatch
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import COMPLEX128, FLOAT64, is_inexact, kind_of
from opwright.runtime.core.formulas import output_metas
from opwright.runtime.core.inference import Resolved, describe_call, resolve
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.random import seed
from opwright.runtime.core.tracing import flatten, map_tensors


@dataclass(frozen=True, eq=False)
class Case:
    op: Op
    inputs: Values  # an array, a list of arrays or None for each input
    attrs: Values
    device: str = "cpu"
    strided: bool = False  # the op gets its inputs with gaps, and in column order
    kind: str = "ordinary"  # how the values were drawn
    sampled: frozenset[str] = frozenset()  # the arguments that a sample gave
    origin: Case | None = None  # for a backward op, the forward call that it follows

    def but(self, **changes: Any) -> Case:
        return replace(self, **changes)

    def mapped(self, change: Callable[[Array], Array]) -> Case:
        """With each floating or complex input changed."""

        def each(array: Array) -> Array:
            return np.asarray(change(array)) if is_inexact(array.dtype) else array

        return self.but(inputs=map_tensors(each, self.inputs))

    def tensor(self, array: Array) -> Any:
        laid_out = _with_gaps(array) if self.strided else array.copy()
        return asarray(laid_out, device=self.device)

    def tensors(self) -> Values:
        """The inputs, in memory of their own."""
        return map_tensors(self.tensor, self.inputs)

    def apply(self, tensors: Values) -> Values:
        """Every output of the op, with this case's attributes."""
        self.rewind()
        return dispatch.apply(self.op, (*tensors, *self.attrs))

    def rewind(self) -> None:
        """Make the next run draw the same random numbers as the last."""
        if self.op.random:
            with captured_by(None):  # it is no part of the program
                seed(0)

    @cached_property
    def metas(self) -> Values:
        def meta(array: Array) -> TensorMeta:
            return meta_of(array.shape, array.dtype, self.device)

        return map_tensors(meta, self.inputs)

    @cached_property
    def call(self) -> Resolved:
        return resolve(self.op, self.metas, self.attrs)

    @cached_property
    def inferred(self) -> Values:
        return output_metas(self.op, self.call)

    @cached_property
    def _result(self) -> Values | Exception:
        try:
            return arrays_of(self.apply(self.tensors()))
        except Exception as error:
            return error

    @property
    def error(self) -> Exception | None:
        """What the eager call raises."""
        return self._result if isinstance(self._result, Exception) else None

    @property
    def outputs(self) -> Values:
        """The eager results, as arrays."""
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    @cached_property
    def dtype(self) -> Any:
        """That of the first input with the op's own dtypes, or else of any tensor."""
        pairs = zip(self.op.inputs, self.inputs, strict=True)
        own = flatten(value for p, value in pairs if not p.dtypes)
        found = own or flatten(self.inputs) or flatten(self.inferred)
        return found[0].dtype if found else FLOAT64

    @property
    def is_empty(self) -> bool:
        return any(array.size == 0 for array in flatten(self.inputs + self.outputs[:1]))

    @property
    def is_finite(self) -> bool:
        return are_finite(self.inputs)

    def __str__(self) -> str:
        return describe_call(self.op, self.metas, self.attrs)


def arrays_of(tensors: Values) -> Values:
    return map_tensors(lambda tensor: tensor.numpy(), tensors)


def widen(array: Array) -> Array:
    """`array` in the widest dtype of its kind, if it is inexact."""
    wide = {"float": FLOAT64, "complex": COMPLEX128}.get(kind_of(array.dtype))
    return array if wide is None else array.astype(wide)


def are_finite(arrays: Values) -> bool:
    return all(np.isfinite(widen(array)).all() for array in flatten(arrays))


def each_of(value: Any, change: Callable[[Any], Any]) -> Any:
    """`map_tensors` for one input, which may be a list or absent."""
    return map_tensors(change, [value])[0]


def labels(params: Any, values: Values) -> list[str]:
    """A name for each item of `flatten(values)`."""
    names = []
    for p, value in zip(params, values, strict=True):
        if isinstance(value, list):
            names += [f"{p.name}[{at}]" for at, v in enumerate(value) if v is not None]
        elif value is not None:
            names.append(p.name)
    return names


def owners(values: Values) -> list[int]:
    """For each item of `flatten(values)`, the position of the value that it is in."""
    return [at for at, value in enumerate(values) for _ in flatten([value])]


def _with_gaps(array: Array) -> Array:
    if not array.ndim:
        return array.copy()
    room = np.ones([2 * size for size in array.shape], array.dtype, order="F")
    view = room[(slice(None, None, 2),) * array.ndim]
    view[...] = array
    return view
