"""The answers of `status` and `show`, as plain data.

The generator must work without generated code, so it loads this module by name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from opwright.runtime.core.backends import backend_names, backend_of
from opwright.runtime.core.dtypes import KINDS, NAMES, as_dtype, expand_kinds
from opwright.runtime.core.errors import ArgumentError, DeviceError, OpError
from opwright.runtime.core.library import STANDARD, find_op, ops_of
from opwright.runtime.core.op import Op
from opwright.runtime.core.registry import kernel_name
from opwright.runtime.status.calls import calls
from opwright.runtime.status.coverage import (
    DERIVED,
    INEXACT,
    KERNEL,
    MISSING,
    Coverage,
    accepted,
)

Refusal = OpError


def select(libraries: Sequence[str], names: Sequence[str]) -> list[Op]:
    """The named ops, or else every forward op of the libraries."""
    for library in libraries:
        if not library.isidentifier():
            raise ArgumentError(f"{library!r} cannot name a library")
    known = [op for library in libraries for op in ops_of(library).values()]
    if not names:
        return [op for op in known if not op.namespace.name]
    first = {op.name: op for op in reversed(known)}
    return [first.get(name) or _qualified(name) for name in dict.fromkeys(names)]


def _qualified(name: str) -> Op:
    try:
        return find_op(name)
    except (ImportError, TypeError, ValueError):
        raise ArgumentError(f"there is no op {name}") from None


def survey(
    ops: Sequence[Op], backends: Sequence[str], dtypes: Sequence[str]
) -> dict[str, Any]:
    """For each backend, the state of each op by dtype, and the kernels it needs."""
    chosen = _expanded(dtypes)

    def describe(coverage: Coverage) -> dict[str, Any]:
        states = {op: _states(coverage, op, chosen) for op in _with_gradients(ops)}
        return _described(states, coverage.needed(ops, chosen))

    return _by_backend(backends, describe)


def survey_program(path: str, backends: Sequence[str]) -> dict[str, Any]:
    """The same for just the calls of a saved program, with each kernel's dtypes."""
    from opwright.runtime.graph.saving import load
    from opwright.runtime.status.programs import lacking_kernels

    program = load(path)

    def describe(coverage: Coverage) -> dict[str, Any]:
        states: dict[Op, dict[str, list[str]]] = {}
        waiting: dict[Op, list[Op]] = {}
        dtypes: dict[str, set[str]] = {}
        for (op, dtype), lacking in lacking_kernels(program, coverage).items():
            state = coverage.kernel(op, dtype)
            if state != KERNEL and op.has_formula:
                state = MISSING if lacking else DERIVED
            states.setdefault(op, {}).setdefault(state, []).append(dtype)
            for kernel, its_dtype in lacking:
                waiting[kernel] = list(dict.fromkeys([*waiting.get(kernel, ()), op]))
                dtypes.setdefault(registered_name(kernel), set()).add(its_dtype)
        listed = {name: _expanded(list(each)) for name, each in sorted(dtypes.items())}
        return _described(states, waiting) | {"dtypes": listed}

    return _by_backend(backends, describe)


def _by_backend(
    backends: Sequence[str], describe: Callable[[Coverage], dict[str, Any]]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in backends or backend_names():
        try:
            coverage = Coverage(backend_of(name))
        except DeviceError as error:
            if backends:
                raise
            found[name] = {"error": str(error)}  # one broken package hides no other
        else:
            found[name] = describe(coverage)
    return found


def _described(
    states: dict[Op, dict[str, list[str]]], waiting: dict[Op, list[Op]]
) -> dict[str, Any]:
    ranked = sorted(waiting, key=lambda op: (-len(waiting[op]), op.qualified_name))
    return {
        "ops": {op.qualified_name: each for op, each in states.items()},
        "needed": {
            registered_name(op): [each.qualified_name for each in waiting[op]]
            for op in ranked
        },
    }


def _with_gradients(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        if op.backward:
            yield op.sibling(op.backward)


def _states(coverage: Coverage, op: Op, dtypes: list[str]) -> dict[str, list[str]]:
    taken = accepted(op)
    if op.forward:  # a gradient runs only where its op does, and on inexact dtypes
        taken = tuple(n for n in accepted(op.sibling(op.forward)) if n in INEXACT)
    states: dict[str, list[str]] = {}
    for dtype in dtypes:
        if dtype in taken:
            states.setdefault(coverage.state(op, dtype), []).append(dtype)
    return states


def by_kind(dtypes: Sequence[str]) -> list[str]:
    """`dtypes`, with a kind in the place of all its members."""
    names: list[str] = []
    for kind, members in KINDS.items():
        present = [name for name in members if name in dtypes]
        names += [kind] if len(present) == len(members) else present
    return names


def registered_name(op: Op) -> str:
    """What `register_kernel` calls the kernel of `op`."""
    library = op.namespace.library
    return kernel_name(op) if library == STANDARD else f"{library}.{kernel_name(op)}"


def needed_kernels(ops: Sequence[Op], backend: str, dtypes: Sequence[str]) -> list[Op]:
    return list(Coverage(backend_of(backend)).needed(ops, _expanded(dtypes)))


def _expanded(dtypes: Sequence[str]) -> list[str]:
    kinds = tuple(name if name in KINDS else as_dtype(name).name for name in dtypes)
    return [name for name in NAMES if name in expand_kinds(kinds or NAMES)]


def decomposition(op: Op) -> Iterator[tuple[int, str]]:
    """The tree of ops below a formula, with depths. A subtree is shown once."""
    shown: set[Op] = set()

    def below(parent: Op, depth: int) -> Iterator[tuple[int, str]]:
        for callee in calls(parent):
            yield depth, callee.qualified_name
            if callee not in shown:
                shown.add(callee)
                yield from below(callee, depth + 1)

    return below(op, 0)
