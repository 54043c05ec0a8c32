"""An op's results against its `property`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.verify import spec
from opwright.runtime.verify.cases import Case, widen
from opwright.runtime.verify.outcomes import Failure, Gap, Unchecked, describe
from opwright.runtime.verify.references import promoted
from opwright.runtime.verify.tolerances import magnitude, tolerance_of

_FALSE_ALARM = 1e-9  # the chance that `follows` rejects a true sample
# Results that a property worth the name would reject, one or another of them.
_SPOILERS: tuple[Callable[[Array], Array], ...] = (
    np.zeros_like,
    np.ones_like,
    lambda array: array * -3 - 1,
    lambda array: np.stack([array, array]),
)


def check_property(case: Case, outputs: Values | None = None) -> None:
    """Check `outputs`, by default the eager ones."""
    outputs = map_tensors(widen, outputs or case.outputs)
    if broken := _broken(case, outputs):
        raise Failure(f"this does not hold: {broken[0]}")
    for spoil in _SPOILERS:
        try:
            if _broken(case, map_tensors(spoil, outputs)):
                return
        except (Unchecked, OverflowError):
            continue
    raise Unchecked("the property also holds for wrong results")


def _broken(case: Case, outputs: Values) -> list[str]:
    conditions = spec.part(case.op, "property")
    assert conditions is not None
    inputs, tolerance = promoted(case), tolerance_of(case)

    def close(left: Any, right: Any) -> bool:
        left, right = np.asarray(left) * 1.0, np.asarray(right) * 1.0
        # Next to a plain zero, there is only the inputs' size to go by.
        sides = (
            [left, right]
            if right.any() and left.any()
            else [left, right, *flatten(inputs)]
        )
        allowed = 4 * tolerance * max(magnitude(side * 1.0) for side in sides)
        is_fitting = left.shape == right.shape or not (left.ndim and right.ndim)
        return is_fitting and bool(
            np.all((np.abs(left - right) <= allowed) | (left == right))
        )

    def follows(values: Any, cdf: Callable[[Array], Array]) -> bool:
        # The Dvoretzky-Kiefer-Wolfowitz bound, which holds for any distribution.
        ordered = np.sort(np.ravel(values).astype(float))
        count = ordered.size
        if not count:
            return True
        slack = math.sqrt(math.log(2 / _FALSE_ALARM) / (2 * count))
        rounding = tolerance * np.abs(ordered) + 1e-300
        at_most = np.arange(1, count + 1) / count
        low_enough = at_most <= cdf(ordered + rounding) + slack
        high_enough = at_most - 1 / count >= cdf(ordered - rounding) - slack
        return bool(np.all(low_enough & high_enough))

    try:
        found = conditions(*inputs, *case.call.attrs, *outputs, close, follows)
    except Exception as error:
        raise Gap(f"the property raises {describe(error)}") from error
    return [text for text, holds in found.items() if not np.all(holds)]
