"""The answers of `status` and `show`, as plain data.

The generator cannot import the runtime, so it loads this module by name.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opwright.runtime.core.backends import backend_names, backend_of
from opwright.runtime.core.dtypes import KINDS, NAMES, as_dtype, expand_kinds
from opwright.runtime.core.errors import ArgumentError, DeviceError, OpError
from opwright.runtime.core.library import STANDARD, find_op, ops_of
from opwright.runtime.core.op import Op
from opwright.runtime.core.registry import kernel_name
from opwright.runtime.status.calls import calls
from opwright.runtime.status.coverage import INEXACT, Coverage, accepted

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
    found: dict[str, Any] = {}
    for name in backends or backend_names():
        try:
            coverage = Coverage(backend_of(name))
        except DeviceError as error:
            if backends:
                raise
            found[name] = {"error": str(error)}  # one broken package hides no other
            continue
        needed = coverage.needed(ops, chosen)
        found[name] = {
            "ops": {
                op.qualified_name: _states(coverage, op, chosen)
                for op in _with_gradients(ops)
            },
            "needed": {
                registered_name(op): [each.qualified_name for each in waiting]
                for op, waiting in needed.items()
            },
        }
    return found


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
