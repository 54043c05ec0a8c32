"""The ways in. Each format's importer loads on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from opwright.runtime.graph import saving
from opwright.runtime.graph.program import Program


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


_BY_SUFFIX: dict[str, Callable[[str], Program]] = {".onnx": from_onnx}


def load(path: str | os.PathLike[str]) -> Program:
    """The program in an `.onnx` model, or in a file that `Program.save` wrote.

    Loading runs no code from the file. It imports no library of ops either, so import
    those that a saved program uses first.
    """
    name = os.fsdecode(path)
    return _BY_SUFFIX.get(os.path.splitext(name)[1].lower(), saving.load)(name)
