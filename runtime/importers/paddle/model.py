"""From the files of a model to a program."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import as_dtype
from opwright.runtime.core.errors import ArgumentError, DTypeError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.graph.program import Program
from opwright.runtime.importers.building import Builder, NeedsCall, identifier, weight
from opwright.runtime.importers.deferred import now_or_at_call
from opwright.runtime.importers.paddle import parameters, pir, program_desc
from opwright.runtime.importers.paddle.description import Description, Name, Type
from opwright.runtime.importers.paddle.walking import Walk
from opwright.runtime.importers.refusals import Refusals

if TYPE_CHECKING:
    from opwright.runtime.importers.paddle.table import Table


def import_model(
    path: str, given: Mapping[str, TensorMeta], weights: str | None, names: str | None
) -> Program:
    data = Path(path).read_bytes()
    is_old = not path.lower().endswith(".json")
    if names is not None and not is_old:
        raise ArgumentError("a `.json` model has no old names, and so takes no table")
    with _reading(path):
        model = (program_desc if is_old else pir).read(data)
        if not model.outputs:
            raise ProgramError(
                "it has no outputs, so it is cut short or not for inference"
            )
        declared = _metas(model)
    variables = {**model.parameters, **model.inputs}
    for key, meta in given.items():
        if key not in variables:
            raise ArgumentError(
                f"the model has no input or parameter {key!r}; its inputs are "
                + ", ".join(map(repr, model.inputs))
            )
        if not isinstance(meta, TensorMeta):
            raise ArgumentError(f"inputs[{key!r}] must be a TensorMeta")
        if meta.dtype.name != (dtype := _type(model, key, variables[key]).dtype):
            raise DTypeError(f"input {key!r} must be {dtype}, not {meta.dtype}")
    stored = _parameters(model, weights or os.path.splitext(path)[0] + ".pdiparams")
    table = _table(names) if is_old else None
    name = identifier(Path(path).stem)

    def build(metas: dict[str, TensorMeta], arrays: dict[str, Any]) -> Program:
        builder, refusals = Builder(), Refusals(path)

        def outputs(tensors: dict[str, Any]) -> list[Any]:
            fixed = {key: asarray(array) for key, array in arrays.items()}
            values = {variables[k]: v for k, v in (stored | tensors | fixed).items()}
            walk = Walk(model, table, values, builder, refusals)
            results = walk.outputs()
            refusals.raise_any()
            if any(each is None for each in results):
                raise NeedsCall(walk.needed)
            return results

        return builder.build(name, metas, outputs)

    return now_or_at_call(name, {**declared, **given}, build)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    refusals = Refusals(path)
    with refusals.collecting("the file"):
        try:
            yield
        except RecursionError:
            raise ProgramError("it is corrupt: it nests too deeply") from None
    refusals.raise_any()


def _type(model: Description, name: str, variable: Name) -> Type:
    if variable not in model.types:
        raise ProgramError(f"{name!r} is no dense tensor")
    return model.types[variable]


def _metas(model: Description) -> dict[str, TensorMeta]:
    """Paddle does not say which open sizes are equal, so each gets its own name."""
    metas, stems = {}, set()
    for name, variable in model.inputs.items():
        dtype, sizes = _type(model, name, variable)
        stem = identifier(name)
        while stem in stems:
            stem += "_"
        stems.add(stem)
        shape = [f"{stem}_{at}" if n < 0 else n for at, n in enumerate(sizes)]
        metas[name] = TensorMeta(shape, as_dtype(dtype))
    return metas


def _parameters(model: Description, path: str) -> dict[str, Any]:
    if not model.parameters:  # Paddle then writes no file
        return {}
    with _reading(path):
        types = {key: _type(model, key, at) for key, at in model.parameters.items()}
        arrays = parameters.read(path, types)
    return {key: weight(array) for key, array in arrays.items()}


def _table(path: str | None) -> Table:
    # Only old models need it, and the YAML parser with it.
    from opwright.runtime.importers.paddle.table import Table, standard_table

    return standard_table() if path is None else Table(path)
