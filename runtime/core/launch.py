"""A kernel for one kind of call, held to its op's spec."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import CPU, backend_of, to_host
from opwright.runtime.core.binding import Binding, Launcher, Protected, positional
from opwright.runtime.core.dtypes import DType, is_half, normal_range, widened
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import Kernel
from opwright.runtime.core.results import Expected
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.widening import at_least, dtype_for_attrs


class Launch:
    """A kernel, bound for inputs with the metas `given`.

    Its first call is checked in full, and shows what the later ones can do without.
    """

    def __init__(
        self, op: Op, kernel: Kernel, given: Values, call: Resolved, outputs: Values
    ) -> None:
        self.op, self.kernel, self.given = op, kernel, given
        backend = backend_of(call.device)
        self.expected = Expected(op, outputs, backend, kernel.open_dtype)
        self.device = call.device
        self.promoted = call.inputs
        self.inputs, self.results = call.inputs, outputs  # as the kernel has them
        if op.accumulate:
            self.inputs = map_tensors(_widen, self.inputs)
            self.results = map_tensors(_widen, outputs)
        for meta in flatten(self.inputs + outputs) if backend.lacks else ():
            backend.require(meta.dtype)
        self.binding: Binding | None = None
        if kernel.stage:
            stage = partial(backend.on(call.device, kernel.stage), backend.xp)
            run = self._holding_attrs(stage, call.attrs)
            is_doubted = backend is CPU and not op.view
        else:
            self.binding = Binding(op, kernel, backend.xp, call.attrs, self.results)
            run = self.binding.run
            is_doubted = not kernel.fresh and (backend is CPU or bool(op.inplace))
        # Other libraries' arrays cannot be made read-only, so there a kernel that may
        # write to an input gets a copy from the start.
        self.protected = Protected(run, len(op.inputs), writes=backend is not CPU)
        self.unchecked = self._completed(self.protected if is_doubted else run)
        self.steady: Launcher | None = None  # what to call after the first call

    @property
    def is_pure(self) -> bool:
        return self.kernel.is_pure and not self.op.random

    @property
    def is_silent(self) -> bool:
        """Comparing a half or complex NaN can warn, and a cast can overflow."""
        if not self.kernel.silent or self.inputs != self.given:
            return False
        dtypes = [meta.dtype for meta in flatten(self.inputs)]
        return not any([is_half(dtype) or dtype.kind == "c" for dtype in dtypes])

    def __call__(self, *arguments: Any) -> Any:
        if self.steady:
            return self.steady(*arguments)
        results = self.unchecked(*arguments)
        settled = self.expected.settled(results, arguments)
        # An expression that leaves its inputs alone once always does.
        if self.kernel.stage and not self.protected.writes:
            self.unchecked = self._completed(self.protected.run)
        is_trusted = self.kernel.fresh and self.expected.is_unchanged(results, settled)
        self.steady = self.unchecked if is_trusted else self._checking()
        return settled

    def _holding_attrs(self, stage: Callable[..., Launcher], attrs: Values) -> Launcher:
        """An expression, run in a dtype that holds its numbers. NumPy would round them."""
        op, inputs = self.op, self.inputs
        bound = partial(_bound, stage, inputs, attrs, self.results)
        if not op.unkeyed or self.kernel.tensors:
            return bound(dtype_for_attrs(op, inputs, attrs))
        ranges = [normal_range(meta.dtype) for meta in flatten(inputs)]
        usual, count = bound(None), len(inputs)
        low, high = max(ranges, default=(0, math.inf))
        if not low:
            return usual
        widened_to = cache(bound)

        def run(*arguments: Any) -> Any:
            for number in arguments[count:]:
                if not low <= abs(number) < high and 0 < abs(number) < math.inf:
                    given = list(attrs)
                    for at, each in zip(op.per_call, arguments[count:], strict=True):
                        given[at] = each
                    dtype = dtype_for_attrs(op, inputs, tuple(given))
                    return widened_to(dtype)(*arguments)
            return usual(*arguments)

        return run

    def _completed(self, run: Launcher) -> Launcher:
        """`run`, on the arguments as the kernel takes them."""
        # In two steps, so that an integer is rounded to a half type as on every path.
        for before, after in (self.promoted, self.inputs), (self.given, self.promoted):
            if before != after:
                run = _casting(run, before, after)
        if self.kernel.host:
            run = _pinning(run, self.op, self.kernel)
        return self.expected.backend.on(self.device, run)

    def _checking(self) -> Launcher:
        """The quickest function that checks the results of every call."""
        op, run, expected = self.op, self.unchecked, self.expected

        def checked(*arguments: Any) -> Any:
            return expected.settled(run(*arguments), arguments)

        meta = expected.outputs[0] if len(expected.outputs) == 1 else None
        if type(meta) is not TensorMeta or expected.backend is not CPU or op.view:
            return checked
        if self.kernel.fresh and not meta.ndim:
            return _giving_array(run, meta.dtype)
        if not self.binding or self.protected.writes or self.kernel.host or op.random:
            return checked
        is_as_declared = (self.inputs, self.results) == (self.given, expected.outputs)
        takes_arrays = all([type(each) is TensorMeta for each in self.given])
        if is_as_declared and takes_arrays and not meta.symbolic:
            return self.binding.checked(meta, checked, expected.settled)
        return checked


def _bound(
    stage: Callable[..., Launcher],
    inputs: Values,
    attrs: Values,
    results: Values,
    dtype: DType | None,
) -> Launcher:
    """An expression for these metas, which computes in at least `dtype`."""
    if dtype is None:
        return stage(*inputs, *attrs, *results)
    widen = partial(map_tensors, partial(at_least, dtype))
    wide = stage(*widen(inputs), *attrs, *widen(results))
    return _rounding(_casting(wide, inputs, widen(inputs)), results)


def _giving_array(run: Launcher, dtype: DType) -> Launcher:
    """NumPy hands back a scalar for a 0-d result; all it needs is an array."""

    def run_to_array(*arguments: Any) -> Any:
        out = run(*arguments)
        return (
            out.astype(dtype) if isinstance(out, np.ndarray) else np.array(out, dtype)
        )

    return run_to_array


def _widen(meta: TensorMeta) -> TensorMeta:
    return meta.replace(dtype=widened(meta.dtype))


def _cast(array: Any, meta: Any) -> Any:
    if isinstance(meta, list):
        return list(map(_cast, array, meta))
    return None if meta is None else array.astype(meta.dtype, copy=False)


def _rounding(run: Launcher, outputs: Values) -> Launcher:
    if len(outputs) == 1:
        return lambda *arguments: _cast(run(*arguments), outputs[0])
    return lambda *arguments: _cast(run(*arguments), list(outputs))


def _casting(run: Launcher, given: Values, wanted: Values) -> Launcher:
    changed = [(at, meta) for at, meta in enumerate(wanted) if meta != given[at]]

    def run_cast(*arguments: Any) -> Any:
        converted = list(arguments)
        for at, meta in changed:
            converted[at] = _cast(converted[at], meta)
        return run(*converted)

    return run_cast


def _pinning(run: Launcher, op: Op, kernel: Kernel) -> Launcher:
    pinned = [name in kernel.host for name in positional(op)]
    return lambda *arguments: run(
        *[
            map_tensors(to_host, [argument])[0] if is_pinned else argument
            for argument, is_pinned in zip(arguments, pinned, strict=True)
        ]
    )
