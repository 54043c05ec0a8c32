"""Binding a kernel to one kind of call, and holding it to its op's spec."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any

import numpy as np

from opwright.runtime.core.backends import (
    CPU,
    Array,
    Backend,
    backend_of,
    copy_of,
    to_host,
)
from opwright.runtime.core.dtypes import is_half, kind_of, widened
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import Kernel
from opwright.runtime.core.tracing import flatten, map_tensors

# Takes an array for each input, then the per-call attributes.
Launcher = Callable[..., Any]

_MOST_COMPARED = 64  # arrays; among more, a view is copied rather than compared

_WRITTEN_OUT = """
def run({arguments}):
    global writes
    if writes:
        return launch({arguments})
    {views}
    try:
        out = function(xp, {passed})
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        writes = True
        return launch({arguments})
    if type(out) is ndarray and out.base is None{unshared}:
        if out.dtype is dtype and out.shape == shape:
            return out
    return launch._settle(name, out, meta, {{{held}}})
"""


class Launch:
    """A kernel, bound for inputs with the metas `given`."""

    def __init__(
        self, op: Op, kernel: Kernel, given: Values, call: Resolved, outputs: Values
    ) -> None:
        self.op = op
        self.kernel = kernel
        self.backend = backend = backend_of(call.device)
        self.outputs = outputs
        self.is_pure = kernel.is_pure and not op.random
        # Whether results must be checked. The first always are; after them, those of a
        # kernel that is not known to be fresh, or whose results needed converting.
        self.needs_checks = self.is_first = True
        inputs, results = call.inputs, outputs
        if op.accumulate:
            inputs, results = map_tensors(_widen, inputs), map_tensors(_widen, outputs)
        for meta in flatten(inputs + outputs) if backend.lacks else ():
            backend.require(meta.dtype)
        on_device = partial(backend.on, call.device)
        if kernel.stage:
            run = on_device(kernel.stage)(backend.xp, *inputs, *call.attrs, *results)
        else:
            run = _hand_written(op, kernel, backend, call.attrs, results)
        # Comparing a half or complex NaN can warn, and a cast can overflow.
        is_native = not any(
            is_half(m.dtype) or m.dtype.kind == "c" for m in flatten(inputs)
        )
        self.is_silent = kernel.silent and inputs == given and is_native
        if inputs != given:
            run = _casting(run, given, inputs)
        self.unchecked = on_device(_pinning(run, op, kernel) if kernel.host else run)
        self.is_untried = bool(kernel.stage) and backend is CPU and not op.view
        self.attrs = call.attrs
        is_bare = (inputs, results) == (given, outputs) and not kernel.host
        takes_arrays = all(isinstance(meta, TensorMeta) for meta in given)
        self.is_direct = (
            is_bare and takes_arrays and backend is CPU and not kernel.stage
        )

    def __call__(self, *arguments: Any) -> Any:
        """Results that match the spec, and that share no memory with an input."""
        results = (
            self._probe(arguments) if self.is_untried else self.unchecked(*arguments)
        )
        if not self.needs_checks:
            return results
        op, outputs = self.op, self.outputs
        held = {id(each): each for each in flatten(arguments[: len(op.inputs)])}
        if len(outputs) == 1:
            settled = self._settle(op.outputs[0].name, results, outputs[0], held)
            pairs = [(results, settled)]
        elif not outputs:
            return ()
        elif isinstance(results, tuple | list) and len(results) == len(outputs):
            named = zip(op.outputs, results, outputs, strict=True)
            settled = [self._settle(out.name, r, meta, held) for out, r, meta in named]
            pairs = list(zip(results, settled, strict=True))
        else:
            names = ", ".join(out.name for out in op.outputs)
            raise KernelError(f"the kernel must return {names}")
        is_first, self.is_first = self.is_first, False
        if self.kernel.fresh and is_first:
            self.needs_checks = not all(_is_same(*pair) for pair in pairs)
        return settled

    def _probe(self, arguments: Values) -> Any:
        """The first run of an expression. If it writes to an input, it gets copies."""
        run, count = self.unchecked, len(self.op.inputs)
        try:
            results = run(*map(_read_only, arguments[:count]), *arguments[count:])
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            self.unchecked = lambda *given: run(
                *map(_copy, given[:count]), *given[count:]
            )
            results = self.unchecked(*arguments)
        self.is_untried = False
        return results

    def fastest(self) -> Launcher:
        """What to call from now on, once a first call has succeeded."""
        if not self.needs_checks:
            return self.unchecked
        meta = self.outputs[0] if len(self.outputs) == 1 else None
        is_scalar = isinstance(meta, TensorMeta) and not meta.ndim
        is_scalar = is_scalar and self.backend is CPU
        if meta and is_scalar and self.kernel.fresh and not self.op.view:
            # NumPy hands back a scalar for a 0-d result; all it needs is an array.
            run, dtype = self.unchecked, meta.dtype

            def as_array(*arguments: Any) -> Any:
                out = run(*arguments)
                return (
                    out.astype(dtype)
                    if isinstance(out, np.ndarray)
                    else np.array(out, dtype)
                )

            return as_array
        is_simple = isinstance(meta, TensorMeta) and not meta.symbolic
        if (
            meta
            and is_simple
            and self.is_direct
            and not (self.op.view or self.op.random)
        ):
            return self._written_out(meta)
        return self

    def _written_out(self, meta: TensorMeta) -> Launcher:
        """A hand-written kernel and its checks as one function without loops.

        On small arrays that takes half the time. Anything unusual goes the long way.
        """
        op = self.op
        arrays, fixed, varying = _binding(op, self.kernel, self.attrs, self.outputs)
        passed = [f"v{at}" for at in arrays] + [f"{n}=a{at}" for n, at in varying]
        passed += [f"{name}=fixed_{name}" for name in fixed]
        source = _WRITTEN_OUT.format(
            arguments=", ".join(f"a{at}" for at in range(len(_positional(op)))),
            views="; ".join(
                f"v{at} = a{at}.view(); v{at}.setflags(False)" for at in arrays
            ),
            passed=", ".join(passed),
            unshared="".join(f" and out is not a{at}" for at in arrays),
            held=", ".join(f"id(a{at}): a{at}" for at in range(len(op.inputs))),
        )
        names = {f"fixed_{name}": value for name, value in fixed.items()}
        names |= {"function": self.kernel.load(), "xp": np, "ndarray": np.ndarray}
        names |= {"launch": self, "name": op.outputs[0].name, "writes": False}
        names |= {"meta": meta, "dtype": meta.dtype, "shape": meta.shape}
        exec(_compiled(source), names)
        run: Launcher = names.pop("run")
        return run

    def _settle(self, name: str, result: Any, meta: Any, held: dict[int, Any]) -> Any:
        if meta is None:
            return None
        if type(meta) is list:
            if not isinstance(result, list | tuple) or len(result) != len(meta):
                raise KernelError(
                    f"the kernel must return {len(meta)} arrays as {name}"
                )
            return [
                self._settle(name, *pair, held)
                for pair in zip(result, meta, strict=True)
            ]
        if result.__class__ is not self.backend.array_type:
            result = _as_array(name, result, self.backend, meta.device)
        if (
            meta.symbolic
            or result.dtype is not meta.dtype
            or result.shape != meta.shape
        ):
            declared = self.backend.on(meta.device, _as_declared)
            result = declared(name, result, meta, self.kernel.open_dtype)
        if not self.op.view:
            is_view = getattr(result, "base", None) is not None
            # Only of NumPy's arrays is it known that every view has a base.
            if not is_view and self.backend is CPU:
                shared = id(result) in held
            elif len(held) > _MOST_COMPARED or (is_view and not _is_plain(result)):
                shared = True
            else:
                overlaps = self.backend.may_share_memory
                shared = any(overlaps(result, each) for each in held.values())
            result = copy_of(result, meta.device) if shared else result
            held[id(result)] = result
        return result


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<kernel launcher>", "exec")


def _is_same(result: Any, settled: Any) -> bool:
    if type(settled) is list:
        return type(result) is list and all(map(_is_same, result, settled))
    return result is settled


def _widen(meta: TensorMeta) -> TensorMeta:
    return meta.replace(dtype=widened(meta.dtype))


def _positional(op: Op) -> list[str]:
    """The names of a launcher's arguments."""
    return [p.name for p in op.inputs] + [a.name for a in op.attrs if a.per_call]


def _binding(
    op: Op, kernel: Kernel, attrs: Values, outputs: Values
) -> tuple[list[int], dict[str, Any], list[tuple[str, int]]]:
    """Where a kernel's arrays are, its fixed keywords, and where the others are."""
    params = op.arguments if kernel.params is None else kernel.params
    position = {name: index for index, name in enumerate(_positional(op))}
    known = dict(zip(op.arguments[len(op.inputs) :], attrs, strict=True))
    known |= {out.name: meta for out, meta in zip(op.outputs, outputs, strict=True)}
    arrays = [position[name] for name in params if name not in known]
    fixed = {name: known[name] for name in params if name not in position}
    varying = [(n, position[n]) for n in params if n in known and n in position]
    return arrays, fixed, varying


def _hand_written(
    op: Op, kernel: Kernel, backend: Backend, attrs: Values, outputs: Values
) -> Launcher:
    function, xp = kernel.load(), backend.xp
    arrays, fixed, varying = _binding(op, kernel, attrs, outputs)
    # Other libraries' arrays cannot be made read-only, so there a kernel that may
    # write to an input gets a copy from the start.
    protect = _read_only if backend is CPU else _copy if op.inplace else _same
    protect = _same if kernel.fresh else protect

    def run(*arguments: Any) -> Any:
        nonlocal protect
        named = fixed | {n: arguments[at] for n, at in varying} if varying else fixed
        try:
            return function(xp, *[protect(arguments[at]) for at in arrays], **named)
        except ValueError as error:
            if protect is not _read_only or "read-only" not in str(error):
                raise
        # The kernel works in place. Its inputs may be shared, so it gets copies.
        protect = _copy
        return run(*arguments)

    return run


def _read_only(array: Any) -> Any:
    if type(array) is not np.ndarray:
        return list(map(_read_only, array)) if type(array) is list else array
    view: Any = array.view()
    view.setflags(False)  # by keyword, it takes twice as long
    return view


def _copy(array: Any) -> Any:
    return map_tensors(lambda each: each.copy(), [array])[0]


def _same(array: Any) -> Any:
    return array


def _casting(run: Launcher, given: Values, wanted: Values) -> Launcher:
    def cast(array: Any, meta: Any) -> Any:
        if isinstance(meta, list):
            return list(map(cast, array, meta))
        return array.astype(meta.dtype, copy=False)

    changed = [(at, meta) for at, meta in enumerate(wanted) if meta != given[at]]

    def run_cast(*arguments: Any) -> Any:
        converted = list(arguments)
        for at, meta in changed:
            converted[at] = cast(converted[at], meta)
        return run(*converted)

    return run_cast


def _pinning(run: Launcher, op: Op, kernel: Kernel) -> Launcher:
    pinned = [name in kernel.host for name in _positional(op)]
    return lambda *arguments: run(
        *[
            map_tensors(to_host, [argument])[0] if is_pinned else argument
            for argument, is_pinned in zip(arguments, pinned, strict=True)
        ]
    )


def _is_plain(array: Array) -> bool:
    """Whether each element of `array` can be written by itself."""
    return getattr(array.flags, "writeable", True) and 0 not in array.strides


def _as_array(name: str, result: Any, backend: Backend, device: str) -> Array:
    if not isinstance(result, np.generic | np.ndarray | int | float | complex):
        raise KernelError(f"the kernel returned {type(result).__name__} as {name}")
    return backend.from_numpy(np.asarray(result), device)


def _as_declared(name: str, result: Array, meta: TensorMeta, is_open: bool) -> Array:
    sizes = zip(result.shape, meta.shape, strict=False)
    if result.ndim != meta.ndim or any(isinstance(b, int) and a != b for a, b in sizes):
        raise KernelError(
            f"the kernel returned shape {list(result.shape)} as {name}, but the spec "
            f"says {list(meta.shape)}"
        )
    rounds = is_half(meta.dtype) and kind_of(result.dtype) == "float"
    if result.dtype != meta.dtype and not (is_open or rounds):
        raise KernelError(
            f"the kernel returned {result.dtype} as {name}, but the spec says "
            f"{meta.dtype}"
        )
    return result.astype(meta.dtype, copy=False)
