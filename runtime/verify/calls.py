"""The spellings of one eager call, which must all give the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import Case, arrays_of
from opwright.runtime.verify.outcomes import Failure, Inapplicable
from opwright.runtime.verify.tolerances import Run, same_results


def _call(case: Case, function: Callable[..., object], tensors: Values) -> Values:
    """Every output, where the function hides the intermediate ones."""
    case.rewind()
    result = function(*tensors, *case.attrs)
    shown = [out.name for out in case.op.outputs if not out.intermediate]
    values = result if isinstance(result, tuple) else (result,)
    found = dict(zip(shown, values, strict=False))
    return tuple(found.get(out.name) for out in case.op.outputs)


def through_wrapper(case: Case, tensors: Values) -> Values:
    if case.op.name.endswith("_"):
        return case.apply(tensors)
    return _call(case, case.op.function, tensors)


def _by_wrapper(case: Case) -> Values:
    got = arrays_of(through_wrapper(case, case.tensors()))
    hides = not case.op.name.endswith("_")
    triples = zip(case.op.outputs, case.outputs, got, strict=True)
    return tuple(
        old if out.intermediate and hides else new for out, old, new in triples
    )


def _in_other_layout(case: Case) -> Values:
    return case.but(strided=not case.strided).outputs


def _with_tensor_attributes(case: Case) -> Values:
    """This is how a variant of a kernel is reached."""
    if all(attr.type != "Scalar" for attr in case.op.attrs):
        raise Inapplicable
    attrs = [
        asarray(np.array(value), device=case.device) if attr.type == "Scalar" else value
        for attr, value in zip(case.op.attrs, case.attrs, strict=True)
    ]
    return case.but(attrs=tuple(attrs)).outputs


def _in_place(case: Case) -> Values:
    op = case.op
    twin = getattr(op.namespace.part("ops"), op.name.removesuffix("_") + "_", None)
    names = [out.name for out in op.outputs]
    places = [
        (op.arguments.index(source), names.index(out)) for source, out in op.inplace
    ]
    olds = flatten(case.inputs[at] for at, _ in places)
    news = flatten(case.outputs[at] for _, at in places)
    if (
        not op.inplace
        or twin is None
        or [(a.shape, a.dtype) for a in olds] != [(a.shape, a.dtype) for a in news]
    ):
        raise Inapplicable
    tensors = case.tensors()
    _call(case, twin, tensors)
    stored = list(case.outputs)
    for source, at in places:
        stored[at] = arrays_of(tensors)[source]
    return tuple(stored)


def _check_spelling(spelling: Run, case: Case) -> None:
    same_results(case, spelling(case), spelling)


def _check_aligned(case: Case) -> None:
    """One column of the second input, placed at axis 0 or reshaped by hand."""
    if not case.op.align:
        raise Inapplicable
    op, (x, y, *rest) = case.op, case.inputs
    if x.shape != y.shape or x.ndim < 2 or not x.size:
        raise Inapplicable
    column = y[(slice(None), *[slice(1)] * (y.ndim - 1))]
    attrs = [
        0 if a.name == op.align else v
        for a, v in zip(op.attrs, case.attrs, strict=True)
    ]

    def placed(other: Case) -> Values:
        first, second, *others = other.inputs
        call = other.but(inputs=(first, second.ravel(), *others), attrs=tuple(attrs))
        pairs = zip(call.outputs, other.outputs, strict=True)
        return tuple(
            a.reshape(b.shape) if a.shape == column.shape[:1] else a for a, b in pairs
        )

    by_hand = case.but(inputs=(x, column, *rest))
    same_results(by_hand, placed(by_hand), placed, "an explicit reshape")


_SPELLINGS: dict[str, Callable[[Case], None]] = {
    "through the wrapper": partial(_check_spelling, _by_wrapper),
    "in another memory layout": partial(_check_spelling, _in_other_layout),
    "with tensors as attributes": partial(_check_spelling, _with_tensor_attributes),
    "in place": partial(_check_spelling, _in_place),
    "aligned at axis 0": _check_aligned,
}


def check_calls(case: Case) -> None:
    for how, check in _SPELLINGS.items():
        try:
            check(case)
        except Inapplicable:
            continue
        except Failure as failure:
            raise Failure(f"{how}, {failure}") from None
