"""What happens around a run: arguments in; writes in place and results out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.backends import backend_of
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import NUMBER_DTYPES, fits_kind
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.keys import signed_repr
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import Size, evaluate
from opwright.runtime.core.tape import grad_mode, recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.trees import Structure, flatten_tree, unflatten_tree
from opwright.runtime.core.views import Steps, fresh, viewed, write
from opwright.runtime.graph.running import Sizes, bind

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program


def take_arguments(
    program: Program, arguments: tuple[Any, ...]
) -> tuple[list[Tensor], Sizes]:
    """A tensor for each input of `program`, and the value of each named size."""
    if program.flat_metas == [getattr(each, "_key", None) for each in arguments]:
        return list(arguments), {}
    leaves, structure = flatten_tree(arguments)
    if structure != program.in_structure and not _alike(
        structure, program.in_structure
    ):
        metas = [value.meta for value in program.inputs]
        expected = unflatten_tree(
            program.in_structure, interleave(metas, program.static_inputs)
        )
        found = unflatten_tree(structure, [...] * len(leaves))
        raise ArgumentError(
            f"the program takes {expected}, not {str(found).replace('Ellipsis', '_')}"
        )
    for at, static in program.static_inputs.items():
        if not _is_same(leaves[at], static):
            raise ArgumentError(
                f"the program was captured for the argument {signed_repr(static)}, not "
                f"{signed_repr(leaves[at])}; capture it with a TensorMeta to let it vary"
            )
    given = [leaf for at, leaf in enumerate(leaves) if at not in program.static_inputs]
    for at, first in program.repeats:
        if given[at] is not given[first]:
            raise ArgumentError(
                f"input {at} must be the same tensor as input {first}: it was at the "
                "capture, and the function does something else if it is not; capture "
                "it with a separate example or a TensorMeta for each"
            )
    tensors: list[Tensor] = []
    for value, leaf in zip(program.inputs, given, strict=True):
        if value in program.updates and not isinstance(leaf, TensorBase):
            raise ArgumentError(
                f"input {len(tensors)} is changed in place, so it must be a Tensor, "
                f"not {type(leaf).__name__}"
            )
        meta, kind = value.meta, NUMBER_DTYPES.get(type(leaf))
        if kind is not None and fits_kind(kind, meta.dtype):
            leaf = asarray(leaf, meta.dtype, meta.device)
        tensors.append(fresh(asarray(leaf)))
    sizes: Sizes = {}
    pairs = enumerate(zip(program.inputs, tensors, strict=True))
    bind(sizes, [(f"input {at}", v.meta, t._meta) for at, (v, t) in pairs])
    for at, value in enumerate(program.inputs if program.updates else ()):
        for other, tensor in enumerate(tensors if value in program.updates else ()):
            if other != at and overlap(tensors[at], tensor):
                raise ArgumentError(
                    f"input {at} is changed in place, so it cannot share memory with "
                    f"input {other}; clone() one of them"
                )
    return tensors, sizes


def give_results(
    program: Program, inputs: Sequence[Tensor], results: Sequence[Tensor], sizes: Sizes
) -> Any:
    """Write the updates into `inputs`, and arrange the outputs as the function did.

    `results` has a tensor for each of `program.results`.
    """
    if not (program.updates or program.borrowed or program.static_outputs):
        return unflatten_tree(program.out_structure, results)
    known = dict(zip(program.results, results, strict=True))
    targets = dict(zip(program.inputs, inputs, strict=True)) if program.updates else {}
    stored = {id(known[new.value]): targets[at] for at, new in program.updates.items()}
    aliases = {
        value: found
        for value in (program.outputs if stored else ())
        if (found := _way_from(stored, known[value]))
    }
    for value in program.borrowed:
        known[value] = std.assign(known[value])
    for source, (value, recorded) in program.updates.items():
        with grad_mode(recorded and recording()):
            write(targets[source], known[value], "the program")
    known |= {value: viewed(*way) for value, way in aliases.items()}
    statics = {at: evaluate(v, sizes) for at, v in program.static_outputs.items()}
    outputs = interleave([known[value] for value in program.outputs], statics)
    return unflatten_tree(program.out_structure, outputs)


def _way_from(stored: dict[int, Tensor], result: Tensor) -> tuple[Tensor, Steps] | None:
    """If `result` is what an argument is given, or a view of that: how to make it so."""
    steps: Steps = []
    while id(result) not in stored:
        if not result._view:
            return None
        result, op, attrs, _ = result._view
        steps.append((op, attrs))
    return stored[id(result)], steps[::-1]


def interleave(tensors: Sequence[Any], statics: Mapping[int, Any]) -> list[Any]:
    """The leaves of a tree, from its tensors and what it holds at other positions."""
    rest = iter(tensors)
    count = len(tensors) + len(statics)
    return [statics[at] if at in statics else next(rest) for at in range(count)]


def _is_same(given: Any, static: Any) -> bool:
    if given is static or type(given) is not type(static):
        return given is static
    if isinstance(static, float | complex | np.generic | Size):
        return signed_repr(given) == signed_repr(static)
    try:
        return (given == static) is True
    except (TypeError, ValueError):  # it holds tensors or arrays
        return False


def _alike(a: Structure, b: Structure) -> bool:
    """Equality, but named tuples go by their fields, as a file knows no classes."""
    if a is None or b is None:
        return a is b
    kinds = [getattr(each.kind, "_fields", each.kind) for each in (a, b)]
    if kinds[0] != kinds[1] or a.keys != b.keys or len(a.children) != len(b.children):
        return False
    return all(map(_alike, a.children, b.children))


def overlap(a: Tensor, b: Tensor) -> bool:
    if a._key is None or b._key is None or a.device != b.device:
        return (a._storage or a) is (b._storage or b)
    return bool(backend_of(a.device).xp.shares_memory(a._data, b._data))
