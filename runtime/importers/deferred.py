"""Programs that can be built only once a call shows what their inputs are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import NUMBER_DTYPES, DType, fits_kind
from opwright.runtime.core.errors import ArgumentError, GradientError, TraceError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.tape import recording
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.running import bind
from opwright.runtime.importers.building import NeedsCall

# Takes the metas of the arguments, and the arrays of the inputs that are fixed.
Build: TypeAlias = Callable[[dict[str, TensorMeta], dict[str, Any]], Program]
Declared: TypeAlias = "Mapping[str, TensorMeta | DType]"  # a dtype, if of any rank

PROGRAMS_KEPT = 32


def now_or_at_call(name: str, declared: Declared, build: Build) -> Program:
    metas = {
        key: meta for key, meta in declared.items() if isinstance(meta, TensorMeta)
    }
    try:
        program = build(metas, {})
    except NeedsCall as needs:
        return Deferred(name, declared, build, needs.inputs)
    is_whole = len(metas) == len(declared)  # else it lacks an unused input of any rank
    return program if is_whole else Deferred(name, declared, build, set())


class Deferred(Program):
    """Builds a program for the sizes of each call, and the values that it needs."""

    def __init__(
        self, name: str, declared: Declared, build: Build, needed: set[str]
    ) -> None:
        self.name: str
        self._declared: Declared
        self._build: Build
        self._needed: set[str]
        self._built: dict[Any, Program]
        vars(self).update(
            name=name, _declared=declared, _build=build, _needed=needed, _built={}
        )

    def __call__(self, *arguments: Any) -> Any:
        tensors = self._tensors(arguments)
        while True:
            fixed = {key: _value(key, tensors[key]) for key in sorted(self._needed)}
            free = {key: each for key, each in tensors.items() if key not in fixed}
            key = (
                *[each._meta for each in tensors.values()],
                *[(name, each.tobytes()) for name, each in fixed.items()],
            )
            try:
                program = self._built.get(key) or self._build(
                    {name: each._meta for name, each in free.items()}, fixed
                )
            except NeedsCall as needs:
                if needs.inputs <= fixed.keys():
                    raise TraceError(f"{self!r} needs sizes that are numbers") from None
                self._needed.update(needs.inputs)
                continue
            if key not in self._built and len(self._built) >= PROGRAMS_KEPT:
                self._built.clear()
            self._built[key] = program
            return program(*free.values())

    def _tensors(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        if len(arguments) != len(self._declared):
            names = ", ".join(self._declared)
            raise ArgumentError(
                f"the program takes ({names}), not {len(arguments)} arguments"
            )
        tensors, pairs = {}, []
        for (name, meta), given in zip(self._declared.items(), arguments, strict=True):
            dtype = meta.dtype if isinstance(meta, TensorMeta) else meta
            kind = NUMBER_DTYPES.get(type(given))
            is_weak = kind is not None and fits_kind(kind, dtype)
            tensors[name] = tensor = asarray(given, dtype if is_weak else None)
            if not isinstance(meta, TensorMeta):
                meta = TensorMeta(tensor.shape, dtype)
            pairs.append((f"input {name!r}", meta, tensor._meta))
        bind({}, pairs)
        return tensors

    def __getattr__(self, name: str) -> NoReturn:
        if name not in Program.__dataclass_fields__:
            raise AttributeError(name)
        raise ProgramError(
            f"{self!r} has no {name} yet; import it with `inputs` that fix those, or "
            "capture a function that calls it"
        )

    def __repr__(self) -> str:
        values = "".join(f" and the value of {name!r}" for name in sorted(self._needed))
        return f"<program {self.name}, built for the sizes{values} at each call>"

    def _repr_svg_(self) -> None:
        return None


def _value(name: str, tensor: Any) -> Any:
    if tensor._key is None:
        raise TraceError(
            f"the value of input {name!r} decides which ops run, so it cannot be "
            "traced; close over an array, or fix it with `inputs` at import"
        )
    if tensor.requires_grad and recording():
        raise GradientError(f"input {name!r} is read as numbers, and gets no gradient")
    return np.array(tensor._data)
