"""Control flow. A program has none, so branches are chosen and loops are unrolled."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import names_in, require
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.building import NeedsCall, builder

MOST_ADDED = 200_000  # nodes that functions and unrolled loops may add to a model's own


class Body(NamedTuple):
    graph: GraphProto
    call: Callable[[list[Any] | None], list[Any]]  # with None, it only checks the nodes


class PastLimit(Exception):
    """It ends the whole import, which goes on after any other refusal."""


def check_growth(nodes: int) -> None:
    if nodes > MOST_ADDED:
        raise PastLimit(f"functions and loops expand to over {MOST_ADDED} nodes")


class _Stopped(Exception):
    """A node of a body was refused, or waits for a call."""


def run(
    runner: Callable[..., list[Any]], inputs: list[Any] | None, values: dict[str, Any]
) -> list[Any] | None:
    """The results of an op. If it cannot run yet, its bodies are still checked."""
    try:
        if inputs is not None:
            return runner(inputs, **values)
    except _Stopped:
        return None
    except (NeedsCall, ProgramError):
        _check(values)
        raise
    _check(values)
    return None


def _check(values: dict[str, Any]) -> None:
    for body in values.values():
        if isinstance(body, Body):
            body.call(None)


def _called(body: Body, inputs: list[Any]) -> list[Any]:
    results = body.call(inputs)
    if any(each is None for each in results):
        raise _Stopped
    return results


def _fixed(number: Any, what: str) -> Any:
    if any(name[0] == "?" for name in names_in(number)):
        raise ProgramError(f"{what} that depends on data is not supported")
    if names_in(number):
        raise NeedsCall(set())
    return number


def _holds(condition: Any) -> bool:
    if builder().known(condition).needs is None:
        raise ProgramError("a condition that depends on data is not supported")
    [value] = builder().numbers(condition)
    return bool(value)


def _if(inputs: list[Any], then_branch: Body, else_branch: Body) -> list[Any]:
    return _called(then_branch if _holds(inputs[0]) else else_branch, [])


def _loop(inputs: list[Any], body: Body) -> list[Any]:
    limit, condition, *state = inputs
    steps: Any = itertools.count()
    if limit is not None:
        steps = range(_fixed(builder().numbers(limit)[0], "a trip count"))
        check_growth(steps.stop if condition is None else 0)
    going, rows = asarray(True) if condition is None else condition, []
    for step in steps:
        if condition is not None and not _holds(going):
            break
        going, *results = _called(body, [asarray(np.int64(step)), going, *state])
        state, row = results[: len(state)], results[len(state) :]
        rows.append(row)
    is_shaped = rows or len(body.graph.output) == len(state) + 1
    require(is_shaped, "with no iteration, its scan outputs have no shape")
    return [*state, *[std.stack(list(each)) for each in zip(*rows, strict=True)]]


def _scan(
    inputs: list[Any],
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Any = (),
    scan_input_directions: Any = (),
    scan_output_axes: Any = (),
    scan_output_directions: Any = (),
) -> list[Any]:
    state, columns, rows = inputs[:-num_scan_inputs], [], []
    for x, axis, is_reversed in _along(
        inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions
    ):
        steps = range(_fixed(x.shape[axis], "a length"))
        require(steps, "with no iteration, its scan outputs have no shape")
        columns.append((x, axis, steps[::-1] if is_reversed else steps))
    for places in zip(*[steps for _, _, steps in columns], strict=True):
        pairs = zip(columns, places, strict=True)
        items = [std.select(x, axis, at) for (x, axis, _), at in pairs]
        results = _called(body, [*state, *items])
        state, row = results[: len(state)], results[len(state) :]
        rows.append(row)
    outputs = list(map(list, zip(*rows, strict=True)))
    return state + [
        std.stack(items[::-1] if is_reversed else items, axis)
        for items, axis, is_reversed in _along(
            outputs, scan_output_axes, scan_output_directions
        )
    ]


def _along(items: list[Any], axes: Any, directions: Any) -> Any:
    zeros = [0] * len(items)
    return zip(items, axes or zeros, directions or zeros, strict=True)


RUNNERS: dict[str, Callable[..., list[Any]]] = {"If": _if, "Loop": _loop, "Scan": _scan}
