"""What a check is, and what can come of it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from opwright.runtime.core.op import Op
from opwright.runtime.verify.cases import Case


class Failure(AssertionError):
    """The op is wrong on this case."""


class Unchecked(Exception):
    """This case says nothing about the op. The message tells why."""


class Check(NamedTuple):
    name: str
    run: Callable[[Case], None]  # returns only if it compared something
    select: Callable[[list[Case]], list[Case]] = list
    applies: Callable[[Op], bool] = lambda op: True
    takes_refused: bool = False  # it also gets the calls that inference refuses


class Inapplicable(Unchecked):
    """There is nothing to check, as with the gradient of a boolean."""


class Gap(Unchecked):
    """The op has a result here, but what it is held to has none. This is always shown."""


class Partial(Unchecked):
    """The case passes, as far as the spec says what is right. The message tells the rest."""


class Status(Enum):
    PASSED = "ok"
    FAILED = "FAIL"
    UNCHECKED = "?"
    INAPPLICABLE = "-"


class Outcome(NamedTuple):
    check: str
    status: Status
    cases: int = 0  # how many it passed
    detail: str = ""  # the report of a failure, or what could not be checked and why


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
