"""The results of a lazy call, worked out once for each kind of call."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from opwright.runtime.core.attributes import attr_leaves, map_attrs
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.dtypes import kind_of
from opwright.runtime.core.errors import DTypeError, OpError, TraceError
from opwright.runtime.core.formulas import output_metas
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Attr, Op, Values
from opwright.runtime.core.sizes import (
    Condition,
    Dim,
    Real,
    listening,
    names_in,
    unknown,
)
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import Value, attrs_key
from opwright.runtime.graph.spreading import refuse_broadcast

_MOST_PLACINGS = 5**5  # of a lazy list of axes; each is inferred


class Inferred(NamedTuple):
    call: Resolved
    outputs: Values  # metas
    conditions: tuple[Condition, ...]
    reusable: bool  # false if it names a new size, which each call must have anew


_known: dict[Any, Inferred] = {}


def infer_call(op: Op, inputs: Values, attrs: Values) -> Inferred:
    """What `op` gives for inputs with these metas. `attrs` may hold values."""
    if any(type(leaf) is Value for leaf in attr_leaves(attrs)):
        return _with_lazy_attrs(op, inputs, attrs)
    metas = tuple([tuple(each) if type(each) is list else each for each in inputs])
    key = op, metas, attrs_key(attrs)
    inferred = _known.get(key)
    if inferred is None:
        inferred = infer_anew(op, inputs, attrs)
        if inferred.reusable:
            remember(_known, key, inferred)
    return inferred


def infer_anew(op: Op, inputs: Values, attrs: Values, given: Values = ()) -> Inferred:
    """Whatever depends on a name that is new to the call is left to the run.

    `given` are the call's own attributes, if `attrs` only stand in for them.
    """
    assumed: list[Condition] = []
    with listening(assumed.append), captured_by(None):
        call = resolve(op, inputs, attrs)
        outputs = output_metas(op, call)
        if op.twin_of:
            refuse_broadcast(op, call.inputs, given or call.attrs)
    if not assumed and not any([meta.symbolic for meta in flatten(outputs)]):
        return Inferred(call, outputs, (), True)
    sizes = [size for meta in flatten(inputs) for size in meta.shape]
    known = names_in(*sizes, *attr_leaves(given or attrs))
    renamed: dict[str, Dim] = {}

    def settled(size: Dim) -> Dim:
        if names_in(size) <= known:
            return size
        return renamed.setdefault(str(size), unknown())

    outputs = map_tensors(lambda meta: meta.replace(map(settled, meta.shape)), outputs)
    conditions = tuple(each for each in assumed if names_in(each.size) <= known)
    return Inferred(call, outputs, conditions, not renamed)


def _with_lazy_attrs(op: Op, inputs: Values, attrs: Values) -> Inferred:
    """A number becomes a new name, and an axis is tried in each of its places."""
    options = [
        _stand_ins(op, attr, value, inputs)
        for attr, value in zip(op.attrs, attrs, strict=True)
    ]
    results, errors = [], []
    for chosen in itertools.product(*options):
        try:
            results.append(infer_anew(op, inputs, chosen, attrs))
        except OpError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    outputs = tuple(map(_common, *[each.outputs for each in results]))
    return Inferred(results[0].call._replace(attrs=attrs), outputs, (), False)


def _stand_ins(op: Op, attr: Attr, value: Any, inputs: Values) -> list[Any]:
    lazy = [leaf for leaf in attr_leaves((value,)) if type(leaf) is Value]
    if not lazy:
        return [value]
    kinds = {kind_of(each.meta.dtype) for each in lazy}
    if attr.type.startswith(("int", "Int")) and not kinds <= {"int", "bool"}:
        raise DTypeError(f"{attr.name} must be integers, not {lazy[0].meta}")
    role, owner = attr.role or ("", "")
    if "axis" in role or "axes" in role or role == "permutation":
        ranks = [meta.ndim for meta in flatten([inputs[op.arguments.index(owner)]])]
        added = len(list(attr_leaves((value,)))) if role.startswith("new") else 0
        places = range(max(ranks, default=0) + added or 1)
        if type(value) is Value:
            return list(places)
        if len(places) ** len(lazy) <= _MOST_PLACINGS:
            choices = [places if type(axis) is Value else [axis] for axis in value]
            return list(itertools.product(*choices))
    if "axes" in role or role == "permutation" or attr.type.startswith("bool"):
        raise TraceError(
            f"{attr.name} decides which axes the result has, so it cannot be a lazy "
            "tensor; pass Python values"
        )

    def stand_in(leaf: Any) -> Any:
        if type(leaf) is not Value:
            return leaf
        kind = kind_of(leaf.meta.dtype)
        if kind == "int" and not attr.type.startswith("float"):
            return unknown()
        return {"bool": True, "complex": 1j}.get(kind, Real("*", unknown(), 1.0))

    return [map_attrs(stand_in, (value,))[0]]


def _common(*options: Any) -> Any:
    """The meta that covers every one of `options`."""
    first = options[0]
    if type(first) is list and all(len(each) == len(first) for each in options):
        return list(map(_common, *options))
    if all(each is first for each in options):
        return first
    if not all(isinstance(m, TensorMeta) and m.ndim == first.ndim for m in options):
        raise TraceError("the rank of the result depends on a lazy axis")
    columns = zip(*[meta.shape for meta in options], strict=True)
    return first.replace(
        sizes[0] if len(set(map(str, sizes))) == 1 else unknown() for sizes in columns
    )
