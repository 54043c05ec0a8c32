"""Going through a model's ops, past those that are refused, so as to find them all."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core.dtypes import name_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.sizes import unknown
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import ProgramError, Source
from opwright.runtime.importers.building import Builder, NeedsCall
from opwright.runtime.importers.paddle import binding
from opwright.runtime.importers.paddle.description import (
    Block,
    Description,
    Name,
    OldStep,
    Step,
    Type,
)
from opwright.runtime.importers.refusals import Refusals

if TYPE_CHECKING:
    from opwright.runtime.importers.paddle.table import Table

MOST_REPEATED = 50_000  # ops that unrolled loops may add to a model's own
# In Paddle, the results of these may share the memory of their first operand.
_VIEWS = ("flatten", "reshape", "share_data", "squeeze", "unsqueeze")


class Unusable(NamedTuple):
    """What a variable holds if we cannot give it Paddle's value. Only a read fails."""

    reason: str


class Walk:
    """`values` holds tensors, lists of them, or None for what is not computed."""

    def __init__(
        self,
        model: Description,
        table: Table | None,
        values: dict[Name, Any],
        builder: Builder,
        refusals: Refusals,
    ) -> None:
        self._model, self._table, self._values = model, table, values
        self._builder, self._refusals = builder, refusals
        self._outside = frozenset(values)  # the inputs and parameters
        self._sharing: dict[Name, set[Name]] = {}
        self._runs = True  # false in a block that is only checked
        self._checked: set[int] = set()  # ids of blocks
        self._calls: dict[Any, binding.Call] = {}
        self._repeated = 0
        self.needed: set[str] = set()  # the inputs whose values some op waits for

    def outputs(self) -> list[Any]:
        for at, step in enumerate(self._model.steps):
            self._builder.source = Source(f"{step.type}, op", at)
            self._step(step, f"op {at}")
        results = []
        for at, name in enumerate(self._model.outputs):
            with self._refusals.collecting(f"output {at}"):
                [result] = flatten([self._read(name)]) or [None]
                results.append(result)
        return results

    def _read(self, name: Name) -> Any:
        if name not in self._values:
            raise ProgramError(f"no earlier op defines the variable {name!r}")
        if isinstance(value := self._values[name], Unusable):
            raise ProgramError(value.reason)
        return value

    def _step(self, step: Step | OldStep, place: str) -> None:
        before, results = self._refusals.count, None
        try:
            with self._refusals.collecting(step.type, place):
                if isinstance(step, OldStep):
                    results = self._old(step, place)
                else:
                    results = self._current(step, place)
        except NeedsCall as needs:
            self.needed |= needs.inputs
        if results is None:
            names = (
                [name for slot in step.outputs.values() for name in slot]
                if isinstance(step, OldStep)
                else step.results
            )
            is_refused = self._refusals.count > before
            results = {n: self._stand_in(n) if is_refused else None for n in names}
        self._values |= results

    def _stand_in(self, name: Name) -> Any:
        """Data of the declared type, with which the ops that follow can be checked."""
        if declared := self._model.types.get(name):
            shape: Any = [unknown() if size < 0 else size for size in declared.shape]
            with suppress(OpError):
                return std.cast(std.uniform(shape), declared.dtype)
        return None

    def _old(self, step: OldStep, place: str) -> dict[Name, Any] | None:
        entry = self._table and self._table.find(step.type)
        target = entry and binding.find_target(entry.name, True)
        if not entry or not target:
            self._refusals.add(f"the op {step.type} is not supported", place)
            return None
        results = self._call(binding.bind_old(step, target, entry), step.type, place)
        if results is None:
            return None
        found: dict[Name, Any] = {}
        for at, names in enumerate(binding.old_outputs(step, target, entry)):
            result = results[at] if at < len(results) else None
            items = result if isinstance(result, list) else [result]
            if not names or result is None:
                items = [None] * len(names)
            found |= self._named(step.type, names, items)
        for name in found.keys() & self._outside:
            if found[name] is not self._values[name]:
                raise ProgramError(f"it writes to the input or parameter {name!r}")
        return found

    def _current(self, step: Step, place: str) -> dict[Name, Any] | None:
        name = step.type.removesuffix("_")
        if name in ("builtin.combine", "builtin.split", "builtin.slice"):
            results = self._regrouped(step)
        elif name in ("if", "while"):
            results = self._control(step, place)
        elif target := binding.find_target(name):
            call = binding.bind(step, target, self._calls)
            if (results := self._call(call, step.type, place)) is not None:
                results += [None] * (len(step.results) - len(results))
                for at, each in enumerate(step.results):
                    if each in self._model.detached:
                        results[at] = _without_gradient(results[at])
                if name in _VIEWS:
                    group = self._sharing.setdefault(step.operands[0], set())
                    group |= {step.operands[0], step.results[0]}
                    self._sharing[step.results[0]] = group
                if name != step.type and name != "share_data":
                    self._write(step, call, results[0])
        else:
            self._refusals.add(f"the op {step.type} is not supported", place)
            for block in step.blocks:
                self._check(block, place)
            return None
        return None if results is None else self._named(name, step.results, results)

    def _call(self, call: binding.Call, op: str, place: str) -> list[Any] | None:
        for problem in call.problems:
            self._refusals.add(f"{op}: {problem}", place)
        held = {key: list(map(self._read, ns)) for key, ns in call.variables.items()}
        is_ready = all(each is not None for items in held.values() for each in items)
        if call.problems or not (is_ready and self._runs):
            return None
        with self._builder.waiting_for_sizes():
            return binding.apply(call, {k: flatten(items) for k, items in held.items()})

    def _named(
        self, op: str, names: Sequence[Name], results: list[Any]
    ) -> dict[Name, Any]:
        if len(names) != len(results):
            raise ProgramError(f"it has {len(results)} results, not {len(names)}")
        pairs = zip(names, results, strict=True)
        return {name: self._as_declared(op, name, each) for name, each in pairs}

    def _as_declared(self, op: str, name: Name, result: Any) -> Any:
        """The model says what type each result has, which shows up another meaning."""
        if result is None:
            return Unusable(f"it reads an output of {op} that is not supported")
        declared = self._model.types.get(name)
        if declared is None or isinstance(result, list):
            return result
        if declared.shape == (1,) and result.ndim == 0:  # Paddle had no 0-d before 2.5
            result = std.reshape(result, [1])
        if not _fits(result._meta, declared):
            return Unusable(
                f"it reads a result of {op} that is {declared} in the model, but "
                f"{result._meta} here"
            )
        return result

    def _write(self, step: Step, call: binding.Call, result: Any) -> None:
        """An op in place: later reads of its operand see the result."""
        op = call.target.op
        if op and op.updates:  # its mapper has refused the calls that do update
            return
        first = call.target.params[0].name
        [target] = call.variables[op.inplace[0][0] if op and op.inplace else first]
        group = self._sharing.get(target, {target})
        if group & self._outside:
            raise ProgramError("it writes to an input or a parameter")
        stale = Unusable(f"it reads a view of a tensor that {step.type} has changed")
        self._values |= dict.fromkeys(group, stale) | {target: result}
        self._sharing[target] = self._sharing[step.results[0]] = group
        group.add(step.results[0])

    def _regrouped(self, step: Step) -> list[Any] | None:
        """The ops that make a list of tensors and take it apart."""
        operands = list(map(self._read, step.operands))
        if any(each is None for each in operands):
            return None
        if step.type == "builtin.combine":
            return [operands]
        [items] = operands
        if not isinstance(items, list):
            raise ProgramError("its operand must be a list")
        if step.type == "builtin.split":
            return list(items)
        return [dict(enumerate(items))[step.attributes["index"]]]

    def _control(self, step: Step, place: str) -> list[Any] | None:
        """`if` takes its branch, and `while` is unrolled."""
        before = self._refusals.count
        for block in step.blocks:
            self._check(block, place)
        condition, *state = map(self._read, step.operands)
        if not self._runs or any(each is None for each in (condition, *state)):
            return None
        holds = self._holds(condition)
        if self._refusals.count > before:
            return None
        if step.type == "if":
            taken, other = step.blocks
            return self._block(taken if holds else other, [], place)
        [body] = step.blocks
        while self._holds(condition):
            self._repeated += len(body.steps) + 1
            if self._repeated > MOST_REPEATED:
                raise ProgramError(f"loops unroll to over {MOST_REPEATED} ops")
            if (results := self._block(body, state, place)) is None:
                return None
            condition, *state = results
        return state

    def _holds(self, condition: Any) -> bool:
        if condition.size != 1 or self._builder.known(condition).needs is None:
            raise ProgramError("a condition that depends on data is not supported")
        return bool(self._builder.numbers(condition)[0])

    def _block(self, block: Block, given: list[Any], place: str) -> list[Any] | None:
        before = self._refusals.count
        self._values |= dict(zip(block.arguments, given, strict=True))
        for step in block.steps:
            self._step(step, place)
        results = list(map(self._read, block.results))
        is_whole = all(each is not None for each in results)
        return results if is_whole and self._refusals.count == before else None

    def _check(self, block: Block, place: str) -> None:
        """Find the refusals of a block that may never run, once."""
        if id(block) not in self._checked:
            self._checked.add(id(block))
            runs, self._runs = self._runs, False
            try:
                self._block(block, [None] * len(block.arguments), place)
            finally:
                self._runs = runs


def _without_gradient(result: Any) -> Any:
    def stopped(tensor: Any) -> Any:
        return std.stop_gradient(tensor) if tensor._meta.inexact else tensor

    return map_tensors(stopped, [result])[0]


@lru_cache(1024)
def _fits(meta: TensorMeta, declared: Type) -> bool:
    if name_of(meta.dtype) != declared.dtype or meta.ndim != len(declared.shape):
        return False
    pairs = zip(declared.shape, meta.shape, strict=True)
    return not any(type(size) is int and 0 <= wanted != size for wanted, size in pairs)
