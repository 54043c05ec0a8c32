"""A copy of one frame's stack, as far as it can be known without running any code.

It follows a value from where it is loaded to where it is used. Whatever it loses sight
of counts as wholly read, so an instruction that it does not know costs only precision.
"""

from __future__ import annotations

import dis
import operator
import sys
import threading
from collections import deque
from contextlib import suppress
from inspect import getattr_static
from types import BuiltinMethodType, FrameType, FunctionType, MemberDescriptorType
from typing import Any, Final

from opwright.runtime.compiler.state.bytecode import is_followed
from opwright.runtime.compiler.state.objects import is_array, own_attributes
from opwright.runtime.compiler.state.reads import Reads, Run
from opwright.runtime.core.tensor import TensorBase

_UNKNOWN: Final[Any] = object()
_NULL: Final = object()  # what lies beside a callable that is no method
_EXACT: Final = (dict, list, tuple)
_METHODS_KNOWN: Final = (dict, list, deque)
_FIELDS: Final = (MemberDescriptorType, type(vars(Run)["code"]))  # slots, named tuples
_LAYOUT: Final = {"shape", "ndim", "size", "dtype"}
_OPERATORS: Final[dict[str, Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
# Each of these is the start of the names of some instructions.
_IDLE: Final = ("NOP", "RESUME", "PRECALL", "KW_NAMES", "NOT_TAKEN", "JUMP_FORWARD")
_CONSTANTS: Final = ("LOAD_CONST", "LOAD_SMALL_INT")
_LOCALS: Final = ("LOAD_FAST", "STORE_FAST", "LOAD_DEREF", "STORE_DEREF")
_ONE_RESULT: Final = (
    *("BINARY_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "BUILD_", "CALL"),
    *("FORMAT_", "TO_BOOL", "GET_ITER", "LOAD_CLOSURE", "MAKE_FUNCTION"),
)


class _Lot(tuple[Any, ...]):
    """An iterator over the items of these containers, as `zip` makes."""


class Shadow:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._stack: list[Any] = []
        # What the current instruction has given to code that is followed.
        self.passed: set[int] = set()

    def forget(self) -> None:
        self._use(*self._pop(len(self._stack)))

    def follow(self, step: dis.Instruction, frame: FrameType) -> None:
        """Do what `step` has just done."""
        op, stack = step.opname, self._stack
        effect = dis.stack_effect(step.opcode, step.arg)
        if op.startswith(_LOCALS):
            self._locals(step, frame)
        elif op in _CONSTANTS or op == "PUSH_NULL":
            stack.append(_NULL if op == "PUSH_NULL" else step.argval)
        elif op == "LOAD_GLOBAL":
            value = frame.f_builtins.get(step.argval, _UNKNOWN)
            loaded = [_NULL] * (effect - 1) + [frame.f_globals.get(step.argval, value)]
            stack += loaded[::-1] if sys.version_info >= (3, 13) else loaded
        elif op in ("LOAD_ATTR", "LOAD_METHOD"):
            [holder] = self._pop(1)
            stack += [self._attribute(holder, step.argval)] + [_NULL] * effect
        elif op.startswith(_ONE_RESULT):
            # Until 3.12, PRECALL is said to take the arguments.
            is_split = op == "CALL" and sys.version_info < (3, 12)
            operands = self._pop(1 - effect + (step.argval if is_split else 0))
            stack.append(self._result(step, operands, frame))
        elif op == "UNPACK_SEQUENCE":
            self._iterate(*self._pop(1))
            stack += [_UNKNOWN] * step.argval
        elif op == "POP_TOP" or op.startswith("POP_JUMP"):
            [value] = self._pop(1)
            if op.endswith(("TRUE", "FALSE")):
                self._length(value)
        elif op not in _IDLE:
            # `x[i] = y`, and `x[i] += y`, take no value from `x` to anywhere else.
            if op == "STORE_SUBSCR" or (op, step.arg) == ("COPY", 2):
                if len(stack) > 1 and issubclass(type(stack[-2]), (dict, list)):
                    self._reads.written.add(id(stack[-2]))
                    stack[-2] = _UNKNOWN
            self.forget()
            if op.startswith(("LOAD", "IMPORT")) and type(name := step.argval) is str:
                self._reads.loose.add(name)
                if "ATTR" not in op:
                    self._use(frame.f_locals.get(name), frame.f_globals.get(name))
        self.passed.clear()

    def _pop(self, count: int) -> list[Any]:
        stack = self._stack
        return [stack.pop() if stack else _UNKNOWN for _ in range(count)][::-1]

    def _use(self, *values: Any) -> Any:
        for value in values:
            if value is not _UNKNOWN and value is not _NULL:
                self._reads.consume(value, self.passed)
        return _UNKNOWN

    def _locals(self, step: dis.Instruction, frame: FrameType) -> None:
        """A local needs no copy, as its value can be seen whenever it is loaded."""
        op, code = step.opname, frame.f_code
        names = step.argval if type(step.argval) is tuple else [step.argval]
        verbs = [word for word in op.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, names, strict=True):
            if verb == "STORE":
                self._use(*[each for each in self._pop(1) if type(each) is _Lot])
            elif "FAST" in op and name in code.co_cellvars + code.co_freevars:
                self._stack.append(_UNKNOWN)  # the cell itself
            else:
                self._stack.append(frame.f_locals.get(name, _UNKNOWN))

    def _result(self, step: dis.Instruction, given: list[Any], frame: FrameType) -> Any:
        op = step.opname
        if op in ("CALL", "CALL_KW"):
            given = given if op == "CALL" else given[:-1]
            return self._call(frame, *[x for x in given if x is not _NULL] or [None])
        if op == "BINARY_SUBSCR" or (op == "BINARY_OP" and step.argrepr == "[]"):
            return self._item(*given)
        if op == "BINARY_SLICE":
            return self._item(given[0], slice(*given[1:]))
        if op == "BUILD_SLICE" and all(map(_is_plain, given)):
            return slice(*given)
        if op in ("BUILD_TUPLE", "BUILD_LIST") and _Lot not in map(type, given):
            return tuple(given) if op == "BUILD_TUPLE" else given
        if op == "GET_ITER":
            return self._iterate(*given)
        if op == "TO_BOOL":
            self._length(*given)
        elif op == "CONTAINS_OP" and type(given[1]) is dict:
            self._item(given[1], given[0])
        elif all([type(each) in (int, str) for each in given]):
            return _computed(step, given)
        elif op != "IS_OP":
            self._use(*given)
        return _UNKNOWN

    def _call(self, frame: FrameType, callee: Any, *given: Any) -> Any:
        if callee is len and len(given) == 1:
            return self._length(*given)
        if callee is isinstance or (callee is type and len(given) == 1):
            return self._use(*given[1:])
        if callee is globals:
            return frame.f_globals
        if callee is vars and len(given) == 1:
            callee, given = getattr, (*given, "__dict__")
        if callee is locals or callee is vars or callee is eval or callee is exec:
            self._use(*frame.f_locals.values())
        if callee is zip or callee is enumerate or callee is reversed:
            return _Lot(given)
        if (callee is getattr or callee is hasattr) and type(given[1]) is str:
            self._reads.attributes.add(given[1])
            value = self._attribute(*given[:2])
            self._use(*given[2:])
            return value if callee is getattr else _UNKNOWN
        if (
            type(callee) is BuiltinMethodType
            and type(callee.__self__) in _METHODS_KNOWN
        ):
            if callee.__name__ in ("items", "keys", "values"):
                return _Lot([callee.__self__])
            if callee.__name__ == "get":
                self._use(*given[1:])
                return self._item(callee.__self__, given[0])
            if callee.__name__ in ("append", "extend"):
                self._reads.written.add(id(callee.__self__))
                return self._use(*given)
        return self._use(callee, *given)

    def _attribute(self, holder: Any, name: str) -> Any:
        kind = type(holder)
        if name in _LAYOUT and (is_array(holder) or issubclass(kind, TensorBase)):
            return getattr(holder, name)
        if name == "T" and is_array(holder):
            return holder.T
        if kind in _METHODS_KNOWN:
            return getattr(holder, name)
        found = _UNKNOWN if self.passed else _stored(holder, name)
        if found is _UNKNOWN:
            self._reads.loose.add(name)
            self._use(holder)
        elif type(found) is FunctionType and not is_followed(found):
            self._use(holder)
        return found

    def _item(self, holder: Any, key: Any) -> Any:
        kind, parts = type(holder), key if type(key) is tuple else (key,)
        if not _is_plain(key):
            return self._use(holder, key)
        if is_array(holder) and not {str, bool, tuple} & set(map(type, parts)):
            view = holder[parts if ... in parts else (*parts, ...)]
            return view if view.ndim and not view.dtype.hasobject else self._use(view)
        if kind not in _EXACT:
            return self._use(holder)
        if type(key) is slice:
            self._reads.listed.add(id(holder))
        else:
            self._reads.keys[id(holder)].add(key)
        return holder.get(key, _UNKNOWN) if kind is dict else holder[key]

    def _length(self, value: Any) -> Any:
        if type(value) in _EXACT:
            self._reads.sized.add(id(value))
            return len(value)
        return self._use(value)

    def _iterate(self, value: Any) -> Any:
        """Each item goes to a local."""
        if type(value) is _Lot:
            for each in value:
                self._iterate(each)
        elif type(value) in _EXACT:
            self._reads.listed.add(id(value))
        else:
            self._use(value)
        return _UNKNOWN


def _stored(holder: Any, name: str) -> Any:
    """An attribute, unless code computes it. A method comes unbound."""
    kind = type(holder)
    if holder is _UNKNOWN or issubclass(kind, (_Lot, TensorBase, threading.local)):
        return _UNKNOWN
    if name == "__dict__":
        return own_attributes(holder) or _UNKNOWN
    found = getattr_static(holder, name, _UNKNOWN)
    if type(found) in _FIELDS:
        with suppress(AttributeError, TypeError):
            return found.__get__(holder)
    is_computed = hasattr(type(found), "__get__") and type(found) is not FunctionType
    return _UNKNOWN if is_computed else found


def _is_plain(key: Any) -> bool:
    """Whether indexing by it runs no code of anyone's."""
    if type(key) is slice:
        return {type(key.start), type(key.stop), type(key.step)} <= {int, type(None)}
    if type(key) is tuple:
        return all(map(_is_plain, key))
    return type(key) in (int, str, bool) or key is None or key is ...


def _computed(step: dis.Instruction, given: list[Any]) -> Any:
    """A key or a name such as `i + 1` or `f"layer{i}"`."""
    op = step.opname
    if op == "BINARY_OP" and step.argrepr in _OPERATORS:
        return _OPERATORS[step.argrepr](*given)
    if op == "UNARY_NEGATIVE":
        return -given[0]
    if op == "FORMAT_SIMPLE" or (op == "FORMAT_VALUE" and not step.arg):
        return format(given[0])
    return "".join(given) if op == "BUILD_STRING" else _UNKNOWN
