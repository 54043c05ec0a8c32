"""What the ops that rearrange refuse."""

import pytest

import opwright as ow

REFUSALS = {
    "does not divide": lambda: ow.pixel_shuffle(ow.zeros([1, 6, 2, 2]), 2),
    "too short to reflect": lambda: ow.pad3d(ow.zeros([1] * 5), [1] * 6, "reflect"),
    "pad_value": lambda: ow.pad3d(ow.zeros([1] * 5), [1] * 6, "circular", 1.0),
    "cannot crop": lambda: ow.pad3d(ow.zeros([1] * 5), [-1] * 6),
    "must hold 4": lambda: ow.pad(ow.zeros([2, 2]), [1, 1]),
    "negative": lambda: ow.pad(ow.zeros([2]), [-1, 0]),
    "must be": lambda: ow.stack([ow.zeros([2]), ow.zeros([3])]),
    "do not add up": lambda: ow.split_with_num(ow.zeros([5]), 2),
    "num": lambda: ow.unstack(ow.zeros([5]), 0, 2),
    "axis1": lambda: ow.diagonal(ow.zeros([2, 2]), 0, 1, -1),
    "shifts": lambda: ow.roll(ow.zeros([2, 2]), [1], [0, 1]),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(ow.OpError, match=cause):
        REFUSALS[cause]()


def test_a_triangle_drops_nan_outside_it():
    assert ow.tril(ow.full([2, 2], float("nan"))).tolist()[0][1] == 0
