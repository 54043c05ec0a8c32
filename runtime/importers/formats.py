"""The ways in. Each format's importer loads on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.graph import saving
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.program import Program


@few_full_collections
def from_onnx(
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    folder: str | os.PathLike[str] | None = None,
) -> Program:
    """The program for an ONNX model: a path, its bytes, or an `onnx.ModelProto`.

    It takes the model's inputs in order, and returns its one output or a tuple.

    `inputs` goes by name. A `TensorMeta` replaces what the model declares for an
    input, or makes an initializer a further argument. Anything else is the input's
    fixed value, and removes that argument. `folder` holds the external data of a
    model that is not given by its path.
    """
    if find_spec("onnx") is None:
        raise ImportError("reading ONNX needs onnx; install opwright[onnx]")
    from opwright.runtime.importers.onnx.model import import_model

    return import_model(model, inputs or {}, folder)


@few_full_collections
def from_paddle(
    path: str | os.PathLike[str],
    inputs: Mapping[str, TensorMeta] | None = None,
    *,
    parameters: str | os.PathLike[str] | None = None,
    table: str | os.PathLike[str] | None = None,
) -> Program:
    """The program for a Paddle inference model: a `.json`, or an older `.pdmodel`.

    It takes the model's inputs in order, and returns its one output or a tuple.

    `inputs` goes by name: a `TensorMeta` replaces what the model declares for an input,
    or makes a parameter a further argument. `parameters` is the `.pdiparams` file, if
    it is not beside the model under the same name. `table` is a file in the format of
    Paddle's `op_compat.yaml`, to use in place of ours for the names in a `.pdmodel`.
    """
    from opwright.runtime.importers.paddle.model import import_model

    weights, names = [None if p is None else os.fspath(p) for p in (parameters, table)]
    return import_model(os.fspath(path), inputs or {}, weights, names)


_BY_SUFFIX: dict[str, Callable[[str], Program]] = {
    ".json": from_paddle,
    ".onnx": from_onnx,
    ".pdmodel": from_paddle,
}


def load(path: str | os.PathLike[str]) -> Program:
    """The program in a file that `Program.save` wrote, or in a model.

    A model is ONNX's `.onnx`, or Paddle's `.json` or `.pdmodel`. Loading runs no code
    from the file. It imports no library of ops either, so import those that a saved
    program uses first.
    """
    name = os.fsdecode(path)
    return _BY_SUFFIX.get(os.path.splitext(name)[1].lower(), saving.load)(name)
