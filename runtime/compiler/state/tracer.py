"""Following the user's code, an instruction at a time, while it is captured."""

from __future__ import annotations

import sys
import traceback
from inspect import CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FrameType
from typing import Any, Final

from opwright.runtime.compiler.state.bytecode import Step, is_library, is_ours, steps
from opwright.runtime.compiler.state.objects import identity
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.compiler.state.shadow import Shadow

MOST_STEPS: Final = 500_000  # past this, following slows the capture too much
NEWEST_PYTHON: Final = (3, 15)  # whose instructions the shadow is known to follow
_ELSEWHERE: Final = ("threading", "concurrent", "queue", "multiprocessing", "asyncio")
_HERE: Final = ("RLock", "current_thread")


class Tracer:
    """It steps aside for a debugger, and for anything else that traces the thread."""

    def __init__(self) -> None:
        self.reads = Reads()
        self.steps_left = MOST_STEPS
        self.is_complete = not sys.gettrace() and sys.version_info[:2] <= NEWEST_PYTHON
        self._is_importing = False
        self._hook = self._entered

    def start(self) -> None:
        if self.is_complete:
            # Python 3.12 reports instructions only once some frame has asked for them.
            idle: Any = (_ for _ in ())
            idle.gi_frame.f_trace_opcodes = True
            sys.settrace(self._hook)

    def stop(self) -> Reads | None:
        """What was read, unless some of it may have been missed."""
        is_complete = self.is_complete and sys.gettrace() is self._hook
        self.give_up()
        reads, self.reads = self.reads, Reads()
        return reads if is_complete else None

    def give_up(self) -> None:
        self.is_complete = False
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if type(follower := frame.f_trace) is _Follower and follower.tracer is self:
                frame.f_trace_lines, frame.f_trace_opcodes = True, False
                frame.f_trace = None
        # Python 3.12 crashes in a frame that asks for instructions with no hook set.
        if sys.gettrace() is self._hook:
            sys.settrace(None)

    def _entered(self, frame: FrameType, *_: Any) -> Any:
        module = frame.f_globals.get("__name__")
        caller: Any = frame.f_back
        if type(caller := caller and caller.f_trace) is _Follower:
            if is_ours(module):
                caller.handed |= self.reads.hand_over(_arguments(frame))
            elif not is_library(module):
                caller.passed.update(map(identity, _arguments(frame)))
            elif (
                str(module).startswith(_ELSEWHERE) and frame.f_code.co_name not in _HERE
            ):
                self.give_up()  # another thread may do some of the work
        if module == "importlib._bootstrap" and not self._is_importing:
            self._is_importing = True
            return self._importing
        if is_library(module) or self._is_importing:
            return None
        if _is_opaque(frame.f_code):
            self.give_up()
            return None
        frame.f_trace = follower = _Follower(self, frame)
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return follower

    def _importing(self, _: FrameType, event: str, __: Any) -> Any:
        self._is_importing = event != "return"
        return self._importing


class _Follower(Shadow):
    """The trace function of one frame."""

    def __init__(self, tracer: Tracer, frame: FrameType) -> None:
        super().__init__(tracer.reads)
        code, scope = frame.f_code, frame.f_globals
        tracer.reads.runs[id(code), id(scope)] = code, scope
        self.tracer, self._steps = tracer, steps(code)
        self._latest: Step | None = self._steps[frame.f_lasti]

    def __call__(self, frame: FrameType, event: str, _: Any) -> Any:
        tracer = self.tracer
        tracer.steps_left -= 1
        try:
            self._advance(frame, event)
        except Exception:  # the shadow has strayed from the real stack
            tracer.give_up()
        if tracer.steps_left < 0:
            tracer.give_up()
        # Until 3.13 the locals are written back from here, which would undo what
        # another thread has just stored in a cell.
        _ = frame.f_locals
        return self if tracer.is_complete else None

    def _advance(self, frame: FrameType, event: str) -> None:
        latest, step = self._latest, self._steps[offset := frame.f_lasti]
        self._latest = step if event == "opcode" else None
        if event == "return" and sys.version_info[:2] == (3, 12):
            frame.f_trace_opcodes = False  # a generator may go on after the capture
        if latest is None:
            return
        # From 3.13, another thread that runs the same code can turn the reports off.
        if step is not latest and offset not in latest.followers:
            raise LookupError("some instructions were not reported")
        if event != "opcode":  # it has failed, or left the frame
            self.abandon(latest, frame)
        elif step is not latest:
            self.follow(latest, frame)


def _is_opaque(code: CodeType) -> bool:
    """Whether it starts a debugger, or `f_locals` hides some of its cells."""
    if cells := set(code.co_freevars):  # by a class's body, or a comprehension's local
        if not code.co_flags & CO_OPTIMIZED or cells & set(code.co_varnames):
            return True
    return "breakpoint" in code.co_names or "set_trace" in code.co_names


def _arguments(frame: FrameType) -> list[Any]:
    code, given = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    values = [given.get(name) for name in code.co_varnames[:count]]
    for flag, kind in (CO_VARARGS, tuple), (CO_VARKEYWORDS, dict):
        if code.co_flags & flag:
            rest = given.get(code.co_varnames[count])
            count += 1
            if type(rest) is kind:  # a generator may have rebound it
                values += rest.values() if type(rest) is dict else rest
    return values
