"""References that define one element, in Python's integers and mpmath's numbers."""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NoReturn

import mpmath
import numpy as np

from opwright.runtime.compiler.state.bytecode import names_in_code
from opwright.runtime.core.backends import Array
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case

POLE = object()  # any result that is not finite will do

_BITS = 192  # a plain definition can lose most of these to cancellation
_HAIR = mpmath.mpf(2) ** -100
_PATIENCE = 0.5  # CPU seconds for one element; some series never end on an infinity
_ARRAY_NAMES = frozenset(["np", "scipy", *dir(np.ndarray)]) - {
    *dir(mpmath),
    *dir(mpmath.mpf),
    *dir(int),
    "max",
    "min",
    "sum",
    "round",
    "all",
    "any",
}
_UNDEFINED = (
    ArithmeticError,
    ValueError,
    TypeError,
    TimeoutError,
    mpmath.libmp.NoConvergence,
)


def _is_written_for_arrays(function: Any) -> bool:
    names = names_in_code(function.__code__)
    helpers = [function.__globals__[n] for n in names if n.startswith("_references_")]
    names = names.union(
        *[names_in_code(f.__code__) for f in helpers if hasattr(f, "__code__")]
    )
    return not _ARRAY_NAMES.isdisjoint(names)


@cache
def _has_scalar_reference(op: Op) -> bool:
    reference = spec.part(op, "reference")
    return bool(
        reference
        and (op.elementwise or op.has_formula)
        and not _is_written_for_arrays(reference)
    )


def is_scalar(case: Case) -> bool:
    """Whether each result depends on one position of the broadcast inputs."""
    op = case.op
    if op.elementwise:
        return bool(op.inputs)
    if not _has_scalar_reference(op) or any(attr.role for attr in op.attrs):
        return False
    try:
        shape = np.broadcast_shapes(*[array.shape for array in flatten(case.inputs)])
    except ValueError:
        return False
    is_broadcast = all(meta.shape == shape for meta in flatten(case.inferred))
    return bool(op.inputs) and is_broadcast and _takes_numbers(case)


def _takes_numbers(case: Case) -> bool:
    """False for a reference such as `x[::-1]` or `x @ y`."""
    reference = spec.part(case.op, "reference")
    assert reference is not None
    ones = [
        1 if a.dtype.kind in "biu" else mpmath.mpf(0.5)
        for a in flatten(case.call.inputs)
    ]
    try:
        reference(*arranged(ones, case.inputs), *case.call.attrs)
    except Exception as error:
        return not isinstance(error, TypeError | AttributeError | IndexError)
    return True


def has_scalar_reference(case: Case) -> bool:
    return _has_scalar_reference(case.op) and is_scalar(case)


def evaluate(op: Op, inputs: Values, attrs: Values) -> list[Array]:
    """For each output, an object array of Python numbers, `POLE` and None."""
    arrays = np.broadcast_arrays(*flatten(inputs))
    results = [np.empty(arrays[0].size, object) for _ in op.outputs]
    at_point = _memoised(op, repr(attrs), attrs, tuple(_layout(inputs)))
    with mpmath.workprec(_BITS), _interruptible() as restart:
        for at, point in enumerate(
            zip(*[a.ravel().tolist() for a in arrays], strict=True)
        ):
            for column, result in zip(results, at_point(restart, *point), strict=True):
                column[at] = result
    return [column.reshape(arrays[0].shape) for column in results]


def _layout(inputs: Values) -> Iterator[int | None]:
    for value in inputs:
        yield len(value) if isinstance(value, list) else None if value is None else -1


@lru_cache(maxsize=16)
def _memoised(
    op: Op, text: str, attrs: Values, layout: Values
) -> Callable[..., Values]:
    """The reference at a point. Landmarks recur in each dtype, and mpmath is slow."""
    reference = spec.part(op, "reference")
    assert reference is not None
    like = tuple(None if n is None else 0 if n < 0 else [0] * n for n in layout)
    known: dict[str, Values] = {}

    def attempt(point: list[Any]) -> Values | None:
        try:
            result = reference(*arranged(point, like), *attrs)
        except _UNDEFINED:
            return None
        return tuple(result) if len(op.outputs) > 1 else (result,)

    def defined(point: Values) -> Values:
        nothing = (None,) * len(op.outputs)
        if any(
            n == 0 and isinstance(n, float) and math.copysign(1, n) < 0 for n in point
        ):
            return nothing  # mpmath has one zero
        numbers = [
            n if isinstance(n, int) or n != n else mpmath.mpmathify(n) for n in point
        ]
        exact = attempt(numbers)
        is_finite = all(map(mpmath.isfinite, numbers))
        if exact and not (is_finite and any(n != n for n in exact)):
            return tuple(map(_plain, exact))
        # A pole, a hole that the op may fill (`sin(x) / x`), or no value at all.
        near = attempt([n if isinstance(n, int) else n + _HAIR for n in numbers])
        if near is None or not is_finite:
            return nothing
        return tuple(
            _plain(at) if at == at and at is not None else _beside(by, at)
            for at, by in zip(exact or nothing, near, strict=True)
        )

    def at_point(restart: Callable[[], object], *point: Any) -> Values:
        key = repr(point)
        if key not in known:
            restart()
            known[key] = defined(point)
        return known[key]

    return at_point


def _beside(near: Any, exact: Any) -> Any:
    """What to expect at a point without a value, given the value right beside it."""
    if near is None:
        return None
    if near != near:
        return None if exact is None else math.nan
    return POLE if abs(near) > 2**50 else None


def _plain(number: Any) -> Any:
    if number is None or isinstance(number, int):
        return number
    if isinstance(number, mpmath.mpf) and mpmath.isint(number) and abs(number) <= 2**64:
        return int(number)
    value = complex(number)
    return value if number.imag else value.real


@contextmanager
def _interruptible() -> Iterator[Callable[[], object]]:
    """Yields a function that restarts a timer, which raises `TimeoutError`."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")):
        yield lambda: None
        return

    def give_up(*_: object) -> NoReturn:
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, give_up)
    try:
        yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE, _PATIENCE)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
