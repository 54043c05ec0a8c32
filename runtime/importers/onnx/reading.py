"""A model's protocol buffer, and the tensors, types and attributes in it."""

from __future__ import annotations

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, helper, numpy_helper

from opwright.runtime.core.dtypes import NAMES, DType, as_dtype
from opwright.runtime.core.errors import ArgumentError, DTypeError
from opwright.runtime.graph.nodes import ProgramError


def parse(source: Any, label: str) -> onnx.ModelProto:
    """The model in a file, in bytes, or in memory. It has a graph and an opset."""
    if isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    if not isinstance(source, bytes | bytearray | memoryview | onnx.ModelProto):
        raise ArgumentError(
            f"a model is a path, bytes or a ModelProto, not {type(source).__name__}"
        )
    problem = f"cannot import {label}: it is cut short, corrupt, or not an ONNX model"
    model = onnx.ModelProto()
    try:
        if isinstance(source, onnx.ModelProto):
            model.CopyFrom(source)  # it may be read again at a call
        else:
            model.ParseFromString(bytes(source))
    except (DecodeError, UnicodeDecodeError):
        raise ProgramError(problem) from None
    # A file that is cut between two fields still parses. The opsets follow the graph.
    if not (model.graph.output and model.opset_import):
        raise ProgramError(f"{problem} (it has no outputs or no opset)")
    return model


@cache
def dtype_of(code: int) -> DType:
    if code not in TensorProto.DataType.values() or code == TensorProto.UNDEFINED:
        raise DTypeError(f"{code} is no element type")
    name = helper.tensor_dtype_to_np_dtype(code).name
    if name not in NAMES:
        raise DTypeError(f"the type {TensorProto.DataType.Name(code)} is not supported")
    return as_dtype(name)


@cache
def type_name(dtype: DType) -> str:
    """As schemas spell it."""
    code = helper.np_dtype_to_tensor_dtype(dtype)
    return f"tensor({TensorProto.DataType.Name(code).lower()})"


def array_of(tensor: Any, folders: list[str]) -> Any:
    """The values of a dense or sparse tensor. `folders` may hold its external data."""
    if min(tensor.dims, default=0) < 0:
        raise ProgramError(f"its shape {list(tensor.dims)} has a negative size")
    if isinstance(tensor, onnx.SparseTensorProto):
        values, places = (array_of(t, folders) for t in (tensor.values, tensor.indices))
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if places.ndim == 2:
            places = np.ravel_multi_index(tuple(places.T), dense.shape)
        dense.reshape(-1)[places] = values
        return dense
    dtype = dtype_of(tensor.data_type)
    if tensor.data_location == TensorProto.EXTERNAL:
        return _external(tensor, dtype, folders)
    try:
        return np.require(numpy_helper.to_array(tensor), dtype, "A")
    except ValueError:
        shape = list(tensor.dims)
        raise ProgramError(f"its data does not fit {dtype}{shape}") from None


def folders_of(path: str | os.PathLike[str]) -> list[str]:
    """A model's folder; and if it is a link, as in a download cache, its target's."""
    beside = os.path.realpath(os.path.dirname(os.path.abspath(path)))
    return [beside, os.path.dirname(os.path.realpath(path))]


def _external(tensor: TensorProto, dtype: DType, folders: list[str]) -> Any:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    subject = f"its external data {location!r}"
    if not folders:
        raise ProgramError(
            f"{subject} has no folder; give the model's path, or `folder`"
        )
    path = Path(os.path.realpath(os.path.join(folders[0], location)))
    leaves = os.path.isabs(location) or ".." in Path(location).parts
    if leaves or not any(path.is_relative_to(folder) for folder in folders):
        raise ProgramError(f"{subject} is outside the model's folder")
    count = math.prod(tensor.dims)
    size, offset = count * dtype.itemsize, int(fields.get("offset", 0))
    if offset < 0 or int(fields.get("length", size)) != size:
        raise ProgramError(f"{subject} does not fit {dtype}{list(tensor.dims)}")
    try:
        if not path.is_file():
            raise ProgramError(f"{subject} is missing")
        if path.stat().st_size < offset + size:
            raise ProgramError(f"{subject} is cut short")
        return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)
    except OSError as error:
        raise ProgramError(f"{subject} cannot be read: {error.strerror}") from None


def value_of(attribute: onnx.AttributeProto) -> Any:
    """An attribute in Python's types. Tensors and graphs stay as they are."""
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(v.decode() if isinstance(v, bytes) else v for v in value)
    return value.decode() if isinstance(value, bytes) else value
