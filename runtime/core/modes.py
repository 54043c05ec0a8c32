"""`no_grad` and `enable_grad`, as blocks and as decorators."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.tape import grad_mode, recording

Function = TypeVar("Function", bound=Callable[..., Any])


def no_grad() -> Mode:
    """Record nothing for autodiff in this thread, as a `with` block or a decorator."""
    return Mode(False)


def enable_grad() -> Mode:
    """Undo `no_grad` for a while."""
    return Mode(True)


class Mode(grad_mode, threading.local):
    """Local to a thread, so that several may be inside one object at once."""

    def __enter__(self) -> None:
        if self._enabled and (graph := capturing()):
            graph.resumes_recording = True
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        enabled = self._enabled  # each call gets its own mode, as threads may overlap

        def plain(*args: Any, **kwargs: Any) -> Any:
            with Mode(enabled):
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from Mode(enabled)._drive(function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await Mode(enabled)._drive(function(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            mode, items = Mode(enabled), function(*args, **kwargs)
            step = items.asend(None)
            while True:
                try:
                    item = await mode._drive(step)
                except StopAsyncIteration:
                    return
                try:
                    step = items.asend((yield item))
                except BaseException as error:
                    step = items.athrow(error)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(Function, functools.wraps(function)(wrapper))

    @types.coroutine
    def _drive(self, body: Any) -> Generator[Any, Any, Any]:
        """Run a body that can be suspended. Meanwhile its caller has its own mode."""
        resume, sent = body.send, None
        while True:
            with self:
                try:
                    item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                finally:  # it may have stopped inside a block of another mode
                    self._enabled = recording()
            try:
                resume, sent = body.send, (yield item)
            except BaseException as error:
                resume, sent = body.throw, error
