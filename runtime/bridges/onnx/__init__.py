"""Saying programs in ONNX, for `to_onnx` and for ONNX Runtime."""

from importlib import import_module
from types import ModuleType


def needed(package: str) -> ModuleType:
    """One of the packages of the `onnx` extra."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"this needs {package}: pip install 'opwright[onnx]'"
        ) from error
