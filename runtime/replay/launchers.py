"""From a launcher and one call of it, to a function that does the same much sooner."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.binding import Launcher
from opwright.runtime.core.runners import seconds
from opwright.runtime.core.source import Source
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.replay.loops import Unrecordable
from opwright.runtime.replay.player import playing
from opwright.runtime.replay.recording import (
    Block,
    Recording,
    Region,
    constant,
    fresh,
    is_dense,
    region_of,
)
from opwright.runtime.replay.symbols import Symbol

_TIMED_FROM: Final = 512  # elements that loops visit; on fewer a replay always wins


def replay(
    run: Launcher, arguments: Sequence[Any], fallback: Launcher
) -> Launcher | None:
    """Stands for `run`, which must be pure, on arguments laid out as these are.

    It hands any others to `fallback`. None if `run` cannot be recorded.
    """
    try:
        return _replay(run, arguments, fallback)
    except (Unrecordable, Exception):
        return None  # most often a kernel met a symbol where only an array will do


def _replay(run: Launcher, arguments: Sequence[Any], fallback: Launcher) -> Launcher:
    recording = Recording()

    def lifted(value: Any, region: Callable[[Array], Region]) -> Any:
        return Symbol(recording, region(value)) if type(value) is np.ndarray else value

    expected = run(*arguments)
    symbols = map_tensors(lambda value: lifted(value, _argument), arguments)
    noting = run
    if isinstance(run, partial):  # a staged formula, whose constants kernels may copy
        constants = [lifted(each, constant) for each in run.args]
        noting = partial(run.func, *constants, **run.keywords)
    given = [_checked(each) for each in _leaves(symbols)]
    results: list[Block | None] = []
    for found, like in zip(_leaves(noting(*symbols)), _leaves(expected), strict=True):
        results.append(
            None if like is None else _result(recording, found, like, results)
        )
    make = partial(playing, recording.steps, given, results)
    trial = _fitted(make, arguments, expected, _refuse)
    if _bits(trial(*arguments)) != _bits(expected):
        raise Unrecordable("the replay gives other bits")
    elements = sum([math.prod(step.sizes) for step in recording.steps])
    if elements >= _TIMED_FROM and seconds(trial, arguments) > seconds(run, arguments):
        raise Unrecordable("NumPy's vectors and buffers are faster")
    return _fitted(make, arguments, expected, fallback)


def _argument(array: Array) -> Region:
    return Region(array, Block(array, is_given=True))


def _checked(argument: Any) -> Any:
    """What the player compares an argument with."""
    if type(argument) is Symbol:
        return argument.region.block
    if argument is not None and type(argument) not in (bool, int, float):
        raise Unrecordable(f"an argument of {type(argument)}")
    return argument


def _result(recording: Recording, found: Any, like: Array, taken: list[Any]) -> Block:
    """A block of its own for one result, laid out as `like` is."""
    if not is_dense(like):
        raise Unrecordable("a result with gaps")
    region = found.region if type(found) is Symbol else region_of(found)
    own = fresh(like.copy("K"))
    block, shape = region.block, like.shape
    is_whole = block.array.nbytes == like.nbytes and region.array.dtype == like.dtype
    if (
        block.is_given
        or block in taken
        or not is_whole
        or region.offset
        or (region.strides_in(shape) != own.strides_in(shape))
    ):
        block = recording.store(region, own).block
    block.array = like
    return block


def _fitted(
    make: Callable[[Launcher], Launcher],
    arguments: Any,
    result: Any,
    fallback: Launcher,
) -> Launcher:
    """The player takes and gives no lists."""
    if any([type(each) is list for each in arguments]):
        if len(arguments) == 1:
            play = _fitted(make, (), result, lambda *items: fallback(list(items)))
            return lambda items: play(*items)
        shape = map_tensors(type, arguments)
        play = _fitted(
            make, (), result, lambda *flat: fallback(*arranged(flatten(flat), shape))
        )
        source, names = Source(), [f"a{at}" for at in range(len(arguments))]
        pairs = zip(names, arguments, strict=True)
        spread = ", ".join(["*" * (type(each) is list) + name for name, each in pairs])
        source.lines.append(f"return {source.value(play)}({spread})")
        return source.function(", ".join(names))
    if type(result) is np.ndarray:
        return make(fallback)
    if len(result) < 2 or any([isinstance(each, list | tuple) for each in result]):
        raise Unrecordable("results in lists")
    return make(fallback)


def _leaves(values: Any) -> list[Any]:
    if type(values) not in (list, tuple):
        return [values]
    return [leaf for value in values for leaf in _leaves(value)]


def _bits(results: Any) -> list[bytes | None]:
    return [None if each is None else each.tobytes() for each in _leaves(results)]


def _refuse(*arguments: Any) -> Any:
    raise Unrecordable("the replay does not take its own arguments")
