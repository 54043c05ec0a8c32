"""Calling a kernel: with the arguments that it takes, and inputs that it cannot change."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any, TypeAlias

import numpy as np

from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import Kernel
from opwright.runtime.core.tracing import map_tensors

# Takes an array for each input, then the per-call attributes.
Launcher: TypeAlias = Callable[..., Any]

_CHECKED = """
def run({arguments}):
    {views}
    try:
        out = function(xp, {passed})
    except ValueError:
        return launch({arguments})
    if type(out) is ndarray and out.base is None{unshared}:
        if out.dtype is dtype and out.shape == shape:
            return out
    return settle(out, [{inputs}])
"""


def positional(op: Op) -> list[str]:
    """The names of a launcher's arguments."""
    return [p.name for p in op.inputs] + [a.name for a in op.attrs if a.per_call]


class Binding:
    """A hand-written kernel, bound to the attributes and outputs of one kind of call."""

    def __init__(
        self, op: Op, kernel: Kernel, xp: Any, attrs: Values, outputs: Values
    ) -> None:
        self.op, self.function, self.xp = op, kernel.load(), xp
        params = op.arguments if kernel.params is None else kernel.params
        position = {name: index for index, name in enumerate(positional(op))}
        known = dict(zip(op.arguments[len(op.inputs) :], attrs, strict=True))
        known |= {out.name: meta for out, meta in zip(op.outputs, outputs, strict=True)}
        self.arrays = [position[name] for name in params if name not in known]
        self.fixed = {name: known[name] for name in params if name not in position}
        self.varying = [
            (n, position[n]) for n in params if n in known and n in position
        ]

    def run(self, *arguments: Any) -> Any:
        named = self.fixed
        if self.varying:
            named = named | {name: arguments[at] for name, at in self.varying}
        return self.function(self.xp, *[arguments[at] for at in self.arrays], **named)

    def checked(
        self, meta: TensorMeta, launch: Launcher, settle: Callable[..., Any]
    ) -> Launcher:
        """The kernel and the checks of its one result, as a function without loops.

        On small arrays that takes half the time. Anything unusual goes the long way.
        """
        names = [f"a{at}" for at in range(len(positional(self.op)))]
        passed = [f"v{at}" for at in self.arrays]
        passed += [f"{name}=a{at}" for name, at in self.varying]
        passed += [f"{name}=fixed_{name}" for name in self.fixed]
        source = _CHECKED.format(
            arguments=", ".join(names),
            views="; ".join(
                f"v{at} = a{at}.view(); v{at}.setflags(False)" for at in self.arrays
            ),
            passed=", ".join(passed),
            unshared="".join(f" and out is not a{at}" for at in self.arrays),
            inputs=", ".join(names[: len(self.op.inputs)]),
        )
        values = {f"fixed_{name}": value for name, value in self.fixed.items()}
        values |= {"function": self.function, "xp": self.xp, "ndarray": np.ndarray}
        values |= {"launch": launch, "settle": settle}
        values |= {"dtype": meta.dtype, "shape": meta.shape}
        exec(_compiled(source), values)
        run: Launcher = values.pop("run")
        return run


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<kernel launcher>", "exec")


class Protected:
    """A launcher that gets its inputs read-only, or copies once it has tried to write."""

    def __init__(self, run: Launcher, count: int, writes: bool) -> None:
        self.run, self.count, self.writes = run, count, writes

    def __call__(self, *arguments: Any) -> Any:
        inputs, rest = arguments[: self.count], arguments[self.count :]
        if not self.writes:
            try:
                return self.run(*map(_read_only, inputs), *rest)
            except ValueError as error:
                if "read-only" not in str(error):
                    raise
            self.writes = True
        return self.run(*map_tensors(lambda each: each.copy(), inputs), *rest)


def _read_only(array: Any) -> Any:
    if type(array) is not np.ndarray:
        return list(map(_read_only, array)) if type(array) is list else array
    view: Any = array.view()
    view.setflags(False)  # by keyword, it takes twice as long
    return view
