"""What every op promises: results as inferred, and inputs left alone."""

from __future__ import annotations

import itertools
import re

import numpy as np

from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.errors import (
    DeviceError,
    DTypeError,
    IndexingError,
    KernelError,
    OpError,
    ShapeError,
)
from opwright.runtime.core.tracing import flatten
from opwright.runtime.graph.capturing import capture
from opwright.runtime.verify import references, routes, spec
from opwright.runtime.verify.calls import through_wrapper
from opwright.runtime.verify.cases import Case, labels, owners
from opwright.runtime.verify.outcomes import Failure, Partial, Unchecked, describe
from opwright.runtime.verify.tolerances import same_structure


def lacks_kernel(case: Case, error: Exception | None) -> bool:
    """Whether a backend other than the CPU has yet to supply a kernel, or lacks a dtype."""
    return case.device != "cpu" and is_unserved(error)


def is_unserved(error: Exception | None) -> bool:
    if isinstance(error, DTypeError):
        return bool(re.search(r"the backend \w+ has no ", str(error)))
    return isinstance(error, KernelError) and "no kernel " in str(error)


def check_inference(case: Case) -> None:
    try:
        inferred = case.inferred
    except NotImplementedError as error:
        raise Failure(f"it is a stub: {error}") from error
    except Exception as error:
        if lacks_kernel(case, error):  # a formula's constants are made on the device
            raise Unchecked(describe(error).splitlines()[0]) from error
        if case.origin:
            raise Failure(
                f"it refuses what its forward op passes: {describe(error)}"
            ) from error
        if not case.error:
            raise Failure(f"it runs, but inference raises {describe(error)}") from error
        raise Unchecked(f"no valid input was found: {describe(error)}") from error
    if case.error:
        _judge_refusal(case, case.error)
    names = same_structure(case, case.outputs, inferred, "inference")
    for name, array, meta in zip(
        names, flatten(case.outputs), flatten(inferred), strict=True
    ):
        sizes = zip(array.shape, meta.shape, strict=False)
        differs = any(isinstance(size, int) and size != real for real, size in sizes)
        if differs or array.ndim != meta.ndim or array.dtype != meta.dtype:
            raise Failure(
                f"{name} is {array.dtype}{list(array.shape)}, but inference gives {meta}"
            )


def _judge_refusal(case: Case, error: Exception) -> None:
    """Inference sees no values, so an op may refuse those, and nothing else."""
    if isinstance(error, NotImplementedError):
        raise Failure(f"it is a stub: {error}") from error
    if lacks_kernel(case, error):
        raise Unchecked(describe(error).splitlines()[0])
    if _is_about_values(case, error):
        is_excused = not _is_a_whole_sample(case)
        if is_excused and is_refused_without_values(case):
            raise Partial(f"it accepts a call that no values get through: {error}")
    else:  # an accident, which only values without a meaning excuse
        is_excused = case.kind != "ordinary" and not (
            references.within_domain(case) and _has_value(case)
        )
    if is_excused:
        raise Unchecked(f"the values drawn are refused: {describe(error)}")
    raise Failure(
        f"inference accepts this call, but it raises {describe(error)}"
    ) from error


def _is_about_values(case: Case, error: Exception) -> bool:
    if isinstance(error, IndexingError):  # so the core calls any IndexError
        return not all(is_inexact(array.dtype) for array in flatten(case.inputs))
    return isinstance(error.__cause__, np.linalg.LinAlgError) or (
        isinstance(error, OpError)
        and not isinstance(error, KernelError | ShapeError | DTypeError | DeviceError)
    )


def is_refused_without_values(case: Case) -> bool:
    """Whether the op's formula raises as the call does, on tensors with no values."""
    if not case.op.has_formula:
        return False
    try:
        capture(routes.formula(case), *case.metas)
    except Exception as error:
        return type(error) is type(case.error)
    return False


def _is_a_whole_sample(case: Case) -> bool:
    """Whether nothing in the case was drawn."""
    defaults = [None] * len(case.inputs) + [attr.default for attr in case.op.attrs]
    arguments = zip(case.op.arguments, case.inputs + case.attrs, defaults, strict=True)
    return bool(case.kind == "ordinary" and case.sampled) and all(
        name in case.sampled or str(value) == str(default)
        for name, value, default in arguments
    )


def _has_value(case: Case) -> bool:
    if not spec.part(case.op, "reference"):
        return False
    try:
        references.expected(case, references.promoted(case))
    except Unchecked:
        return False
    return True


def check_memory(case: Case) -> None:
    # Wrappers skip the checks of a first call, so a later call is what to watch.
    for run in Case.apply, through_wrapper:
        tensors = case.tensors()
        _check_memory(case, tensors, run(case, tensors))


def _check_memory(
    case: Case, tensors: tuple[object, ...], results: tuple[object, ...]
) -> None:
    op = case.op
    updated = {op.arguments.index(source) for source, _ in op.updates}
    names = labels(op.inputs, tensors)
    held = {}
    for name, at, tensor, before in zip(
        names, owners(tensors), flatten(tensors), flatten(case.inputs), strict=True
    ):
        if at not in updated:
            held[name] = tensor._data
            if tensor.numpy().tobytes() != before.tobytes():
                raise Failure(f"the call changes its input {name}")
    if op.view or not all(isinstance(each, np.ndarray) for each in held.values()):
        return
    made = [
        (name, t._data)
        for name, t in zip(labels(op.outputs, results), flatten(results), strict=True)
    ]
    pairs = itertools.chain(
        itertools.product(made, held.items()), itertools.combinations(made, 2)
    )
    for (name, array), (other, theirs) in pairs:
        if np.shares_memory(array, theirs):
            raise Failure(
                f"{name} shares memory with {other}, but the spec has no `view`"
            )
