"""Saving a model. Its weights go to the file straight from their arrays."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Final

from opwright.runtime.bridges.onnx import needed
from opwright.runtime.bridges.onnx.models import bytes_of, described, refer
from opwright.runtime.core.backends import Array
from opwright.runtime.graph.replacing import replacing

_PAGE: Final = 4096  # runtimes map weights into memory from such offsets
_SIZED: Final = 2  # protobuf's code for a field whose length comes first

Pieces = list[bytes | memoryview]


def save_apart(model: Any, weights: Mapping[str, Array], path: Path) -> None:
    """With the weights in a second file, to which `model` then refers."""
    data = path.with_name(path.name + ".data")
    with replacing(path, data) as [model_file, file]:
        for name, array in weights.items():
            file.write(bytes(-file.tell() % _PAGE))
            refer(model, name, array, location=data.name, offset=file.tell())
            file.write(bytes_of(array))
        model_file.write(model.SerializeToString())


def save_whole(model: Any, weights: Mapping[str, Array], path: Path) -> None:
    """As if `model` held the weights, which protobuf would copy twice to encode them.

    A message is its fields in any order, so one can be added to it once it is encoded.
    """
    graph: Pieces = [model.graph.SerializeToString()]
    for name, array in weights.items():
        tensor = needed("onnx").TensorProto(**described(name, array))
        data = _field(tensor.RAW_DATA_FIELD_NUMBER, [bytes_of(array)])
        encoded = [tensor.SerializeToString(), *data]
        graph += _field(model.graph.INITIALIZER_FIELD_NUMBER, encoded)
    rest = deepcopy(model)
    rest.ClearField("graph")
    with replacing(path) as [file]:
        file.write(rest.SerializeToString())
        file.writelines(_field(model.GRAPH_FIELD_NUMBER, graph))


def _field(number: int, content: Pieces) -> Pieces:
    return [_varint(number << 3 | _SIZED), _varint(sum(map(len, content))), *content]


def _varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The eighth says that more follow."""
    rest, low = divmod(number, 128)
    return bytes([low + 128]) + _varint(rest) if rest else bytes([low])
