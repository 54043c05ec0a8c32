"""Built-in functions whose body is machine code, so that a call costs what `len` does."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from opwright.runtime.native.machine import Code

# Where an `ndarray` keeps the address of its data: right after the object's header.
DATA: Final = object.__basicsize__
_FASTCALL: Final = 0x80

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Definition(ctypes.Structure):
    """CPython's `PyMethodDef`, for a function of `self`, its arguments and their count."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )

    def __init__(self, code: Code, name: str) -> None:
        super().__init__(name.encode(), code.address(name), _FASTCALL, None)
        # Threads may still be in this code while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((code, self)))

    def bound(self, words: Sequence[int], owned: Any) -> Callable[..., Any]:
        """The function whose `self` is an array of `words`, and keeps `owned` alive."""
        table = np.array(words, np.int64).view(_Table)
        table.owned = owned
        function: Callable[..., Any] = _new_function(
            ctypes.addressof(self), table, None
        )
        return function


class _Table(np.ndarray[Any, Any]):
    owned: Any
