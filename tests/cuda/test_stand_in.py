"""The stand-in refuses what CuPy would, or the other tests here would show nothing."""

import numpy as np
import pytest

MISTAKES = {
    "conversion": (TypeError, lambda xp, x: np.asarray(x)),
    "NumPy's function": (TypeError, lambda xp, x: np.exp(x)),
    "NumPy's array": (TypeError, lambda xp, x: x + np.ones(3)),
    "missing function": (AttributeError, lambda xp, x: xp.datetime_as_string),
    "missing method": (AttributeError, lambda xp, x: x.setflags),
    "missing flag": (AttributeError, lambda xp, x: x.flags.writeable),
    "missing keyword": (TypeError, lambda xp, x: x.sum(initial=0)),
    "ufunc keyword": (TypeError, lambda xp, x: xp.exp(x, where=True)),
    "ufunc method": (NotImplementedError, lambda xp, x: xp.maximum.reduce(x)),
    "ufunc dtype": (TypeError, lambda xp, x: xp.logical_not(x * 1j)),
    "atomic dtype": (TypeError, lambda xp, x: xp.add.at(x.astype("int8"), [0], 1)),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_refuses(cupy, machine, name):
    error, mistake = MISTAKES[name]
    x = cupy.ones(3)
    with pytest.raises(error):
        mistake(cupy, x)


def test_refuses_another_device(cupy, machine):
    x = cupy.ones(3)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="used from another"):
        x + x


def test_counts(cupy, machine):
    x = cupy.arange(3)
    assert x[x > 0].tolist() == [1, 2]
    assert (machine.waits, machine.read) == (2, 2)
