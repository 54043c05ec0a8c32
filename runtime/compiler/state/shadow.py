"""A copy of one frame's stack, as far as it can be known without running any code.

It follows a value from where it is loaded to where it is used. Whatever it loses sight
of counts as wholly read, so an instruction that it does not know costs only precision.
Where not even that will do, it raises, and the tracer gives up.
"""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import BuiltinMethodType, FrameType, FunctionType, MemberDescriptorType
from typing import Any, Final

import numpy as np

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.state.bindings import INDEXED, MAPPINGS
from opwright.runtime.compiler.state.bytecode import Step, is_followed
from opwright.runtime.compiler.state.objects import is_array, own_attributes
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.core.tensor import TensorBase

_UNKNOWN: Final[Any] = object()
_NULL: Final = object()  # what lies beside a callable that is no method
_ITEM: Final = object()  # of a container that a loop goes through
_PART: Final = object()  # of such an item, which was unpacked
_FIELDS: Final = (MemberDescriptorType, type(vars(Step)["op"]))  # slots, named tuples
_LAYOUT: Final = {"shape", "ndim", "size", "dtype"}
_OPERATORS: Final[dict[str, Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
}


class _Lot(tuple[Any, ...]):
    """An iterator over the items of these containers, as `zip` makes."""


class Shadow:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._stack: list[Any] = []
        # What the current instruction has given to followed code, and to Opwright.
        self.passed: set[int] = set()
        self.handed: set[int] = set()

    def follow(self, step: Step, frame: FrameType) -> None:
        """Do what `step` has just done."""
        _handler(step.op)(self, step, frame)
        self.passed.clear()
        self.handed.clear()

    def abandon(self, step: Step, frame: FrameType) -> None:
        """Whatever `step` has done, all that it had or named counts as read."""
        self.passed.clear()
        self.handed.clear()
        self._use(*self._pop(len(self._stack)))
        op, name, reads = step.op, step.value, self._reads
        if op == "MATCH_CLASS":
            reads.loose.add("__dict__")  # a pattern's names are not its argument
        elif op.startswith(("LOAD", "IMPORT", "DELETE")) and type(name) is str:
            reads.loose.add(name)
            if "ATTR" not in op:
                reads.variables[id(frame.f_globals)].add(name)
                reads.cells.add(name)
                self._use(frame.f_locals.get(name), frame.f_globals.get(name))

    def _pop(self, count: int) -> list[Any]:
        stack, start = self._stack, len(self._stack) - count
        if start < 0:
            stack[:0], start = [_UNKNOWN] * -start, 0
        values = stack[start:]
        del stack[start:]
        return values

    def _use(self, *values: Any) -> Any:
        for value in values:
            if value is _ITEM or value is _PART:
                raise LookupError("a loop's item goes elsewhere than to a local")
            if not (value is _UNKNOWN or value is _NULL or type(value) is Tensor):
                self._reads.consume(value, self.passed | self.handed)
        return _UNKNOWN

    # What follows each kind of instruction.

    def _nothing(self, step: Step, _: FrameType) -> None:
        pass

    def _constant(self, step: Step, _: FrameType) -> None:
        self._stack.append(_NULL if step.op == "PUSH_NULL" else step.value)

    def _reorder(self, step: Step, _: FrameType) -> None:
        top = self._pop(step.value)
        if step.op == "COPY":
            top.append(top[0])
        else:
            top[0], top[-1] = top[-1], top[0]
        self._stack += top

    def _drop(self, step: Step, _: FrameType) -> None:
        [value] = self._pop(1)
        if step.op.endswith(("TRUE", "FALSE")):
            self._length(value)

    def _local(self, step: Step, frame: FrameType) -> None:
        """A local needs no copy, as its value can be seen whenever it is loaded."""
        op, code = step.op, frame.f_code
        names = step.value if type(step.value) is tuple else [step.value]
        for verb, name in zip(_verbs(op), names, strict=True):
            value = frame.f_locals.get(name, _UNKNOWN)
            if verb == "STORE":
                [top] = self._pop(1)
                if top is _PART and issubclass(type(value), np.generic):
                    self._reads.may_unpack_arrays = True
                elif type(top) is _Lot:
                    self._use(top)
            elif "DEREF" in op:
                self._reads.cells.update([] if step.is_update else [name])
                self._stack.append(value)
            else:
                is_cell = name in code.co_cellvars or name in code.co_freevars
                self._stack.append(_UNKNOWN if is_cell else value)

    def _global(self, step: Step, frame: FrameType) -> None:
        name, scope = step.value, frame.f_globals
        if not step.is_update:
            self._reads.variables[id(scope)].add(name)
        value = scope.get(name, frame.f_builtins.get(name, _UNKNOWN))
        loaded = [_NULL] * (step.effect - 1) + [value]
        self._stack += loaded[::-1] if sys.version_info >= (3, 13) else loaded

    def _load_attribute(self, step: Step, _: FrameType) -> None:
        [holder] = self._pop(1)
        value = self._attribute(holder, step.value, step.is_update)
        self._stack += [value] + [_NULL] * step.effect

    def _store(self, step: Step, _: FrameType) -> None:
        """A store reads nothing of its holder, but the value is lost sight of."""
        is_item = step.op == "STORE_SUBSCR"
        value, holder, key = self._pop(3) if is_item else (*self._pop(2), step.value)
        self._use(value, key)
        if is_item and type(holder) not in (*MAPPINGS, list):
            self._use(holder)
        elif type(key) in (int, str) and not step.is_update:
            self._reads.assigned.add((id(holder), key))

    def _loop(self, step: Step, frame: FrameType) -> None:
        if step.op == "GET_ITER":
            self._iterate(*self._pop(1))
            self._stack += [_UNKNOWN] * (1 + step.effect)
        else:
            self.abandon(step, frame)
            if frame.f_lasti < step.value:  # it has not jumped to the end
                self._stack.append(_ITEM)

    def _unpack(self, step: Step, _: FrameType) -> None:
        [value] = self._pop(1)
        if value is _ITEM or value is _PART:
            self._reads.unpacked.add(step.value)
            self._stack += [_PART] * step.value
        elif type(value) in (list, tuple):
            self._iterate(value)
            self._stack += value[::-1]
        else:
            self._stack += [self._use(value)] * step.value

    def _call(self, step: Step, frame: FrameType) -> None:
        count = step.value + 2 + (step.op == "CALL_KW")
        given = self._pop(count)[: step.value + 2]
        callee, *given = [each for each in given if each is not _NULL]
        self._stack.append(self._called(frame, callee, given))

    def _operate(self, step: Step, _: FrameType) -> None:
        self._stack.append(self._result(step, self._pop(1 - step.effect)))

    # What each kind of operation reads, and gives.

    def _result(self, step: Step, given: list[Any]) -> Any:
        op = step.op
        if op == "BINARY_SUBSCR" or step.value == "[]":
            return self._item(given[0], given[1], step.is_update)
        if op == "BINARY_SLICE":
            return self._item(given[0], slice(*given[1:]))
        if op == "BUILD_SLICE" and all(map(_is_plain, given)):
            return slice(*given)
        if op in ("BUILD_TUPLE", "BUILD_LIST") and _Lot not in map(type, given):
            return tuple(given) if op == "BUILD_TUPLE" else given
        if op == "TO_BOOL":
            self._length(*given)
        elif op == "CONTAINS_OP" and type(given[1]) in MAPPINGS:
            self._item(given[1], given[0])
        elif all([type(each) in (int, str) for each in given]):
            return _computed(step, given)
        elif op != "IS_OP":
            self._use(*given)
        return _UNKNOWN

    def _called(self, frame: FrameType, callee: Any, given: list[Any]) -> Any:
        if callee is len:
            return self._length(*given)
        if callee is isinstance:
            return self._use(given[1])
        if callee is globals:
            return frame.f_globals
        if callee is zip or callee is enumerate or callee is reversed:
            return _Lot(given)
        if (callee is getattr or callee is hasattr) and type(given[1]) is str:
            value = self._attribute(given[0], given[1])
            self._use(*given[2:])
            return value if callee is getattr else _UNKNOWN
        if callee is locals or callee is vars or callee is eval or callee is exec:
            self._use(*frame.f_locals.values())
        elif type(callee) is BuiltinMethodType and type(callee.__self__) in INDEXED:
            if callee.__name__ in ("items", "keys", "values"):
                return _Lot([callee.__self__])
            if callee.__name__ == "get":
                self._use(*given[1:])
                return self._item(callee.__self__, given[0])
            if callee.__name__ in ("append", "extend"):
                return self._use(*given)
        if not (is_followed(callee) or is_followed(type(callee).__call__)):
            self.passed.clear()  # `max` does more with its items than call `key`
        return self._use(callee, *given)

    def _attribute(self, holder: Any, name: str, is_update: bool = False) -> Any:
        kind, reads = type(holder), self._reads
        if name in _LAYOUT and (is_array(holder) or issubclass(kind, TensorBase)):
            return getattr(holder, name)
        if name == "T" and is_array(holder):
            return holder.T
        if kind in INDEXED and type(getattr(holder, name, 0)) is BuiltinMethodType:
            return getattr(holder, name)
        found = _UNKNOWN if self.passed else _stored(holder, name)
        if found is _UNKNOWN:
            reads.loose.add(name)
            return self._use(holder)
        if not (is_update or (id(holder), name) in reads.assigned):
            reads.attributes[id(holder)].add(name)
        if type(found) is FunctionType and not is_followed(found):
            self._use(holder)
        return found

    def _item(self, holder: Any, key: Any, is_update: bool = False) -> Any:
        kind, parts = type(holder), key if type(key) is tuple else (key,)
        if not _is_plain(key):
            return self._use(holder, key)
        if is_array(holder) and not {str, bool, tuple} & set(map(type, parts)):
            view = holder[parts if ... in parts else (*parts, ...)]
            return view if view.ndim and not view.dtype.hasobject else self._use(view)
        if kind not in INDEXED:
            return self._use(holder)
        if type(key) is slice:
            self._iterate(holder)
        elif not (is_update or (id(holder), key) in self._reads.assigned):
            self._reads.keys[id(holder)].add(key)
        return holder.get(key, _UNKNOWN) if kind in MAPPINGS else holder[key]

    def _length(self, value: Any) -> Any:
        if type(value) not in INDEXED:
            return self._use(value)
        self._reads.sized.add(id(value))
        return len(value)

    def _iterate(self, value: Any) -> None:
        """Each item is seen again when it is loaded."""
        if type(value) is _Lot:
            for each in value:
                self._iterate(each)
        elif type(value) in INDEXED:
            self._reads.listed.add(id(value))
        else:
            self._use(value)


# By the starts of the names of instructions. The first that fits counts.
_HANDLERS: Final = {
    "NOP RESUME PRECALL KW_NAMES NOT_TAKEN JUMP_FORWARD COPY_FREE": Shadow._nothing,
    "LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT PUSH_NULL": Shadow._constant,
    "COPY SWAP": Shadow._reorder,
    "POP_TOP POP_JUMP": Shadow._drop,
    "LOAD_FAST STORE_FAST LOAD_DEREF STORE_DEREF": Shadow._local,
    "LOAD_GLOBAL": Shadow._global,
    "LOAD_ATTR LOAD_METHOD": Shadow._load_attribute,
    "STORE_ATTR STORE_SUBSCR": Shadow._store,
    "GET_ITER FOR_ITER": Shadow._loop,
    "UNPACK_SEQUENCE": Shadow._unpack,
    "CALL_FUNCTION_EX CALL_INTRINSIC": Shadow.abandon,
    "CALL": Shadow._call,
    "BINARY_ UNARY_ COMPARE_OP CONTAINS_OP IS_OP TO_BOOL": Shadow._operate,
    "BUILD_ FORMAT_ LOAD_CLOSURE MAKE_FUNCTION": Shadow._operate,
}


@cache
def _handler(op: str) -> Callable[[Shadow, Step, FrameType], None]:
    fitting = [f for key, f in _HANDLERS.items() if op.startswith(tuple(key.split()))]
    return fitting[0] if fitting else Shadow.abandon


@cache
def _verbs(op: str) -> list[str]:
    return [word for word in op.split("_") if word in ("LOAD", "STORE")]


def _stored(holder: Any, name: str) -> Any:
    """An attribute, unless code computes it. A method comes unbound."""
    kind = type(holder)
    if holder is _UNKNOWN or issubclass(kind, (_Lot, TensorBase, threading.local)):
        return _UNKNOWN
    if name == "__dict__":
        return own_attributes(holder) or _UNKNOWN
    found = _inherited(kind, name)
    if not hasattr(type(found), "__set__"):
        if not issubclass(kind, type):
            found = (own_attributes(holder) or {}).get(name, found)
        elif (own := _inherited(holder, name)) is not _UNKNOWN:
            found = own
    if type(found) in _FIELDS:
        with suppress(AttributeError, TypeError):
            return found.__get__(holder)
    is_computed = hasattr(type(found), "__get__") and type(found) is not FunctionType
    return _UNKNOWN if is_computed else found


def _inherited(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in (own := vars(base)):
            return own[name]
    return _UNKNOWN


def _is_plain(key: Any) -> bool:
    """Whether indexing by it runs no code of anyone's."""
    if type(key) is slice:
        return {type(key.start), type(key.stop), type(key.step)} <= {int, type(None)}
    if type(key) is tuple:
        return all(map(_is_plain, key))
    return type(key) in (int, str, bool) or key is None or key is ...


def _computed(step: Step, given: list[Any]) -> Any:
    """A key or a name such as `i + 1` or `f"layer{i}"`."""
    if step.op == "BINARY_OP" and step.value in _OPERATORS:
        return _OPERATORS[step.value](*given)
    if step.op == "FORMAT_SIMPLE" or (step.op == "FORMAT_VALUE" and not step.value):
        return format(given[0])
    return "".join(given) if step.op == "BUILD_STRING" else _UNKNOWN
