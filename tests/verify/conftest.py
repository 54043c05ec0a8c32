from pathlib import Path

import pytest
from libraries import build

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def sound(tmp_path_factory):
    kernels = """
        def doubled(xp, x):
            x *= 2
            return x
    """
    spec = (HERE / "sound.yaml").read_text()
    return build(tmp_path_factory.mktemp("sound"), spec, kernels=kernels).__name__


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    kernels = """
        import itertools

        count_calls = itertools.count().__next__
        _seen = set()

        def negates_in_place(xp, x):
            return xp.negative(x, out=x).copy()

        def copies_at_first(x):
            is_first = (x.shape, x.dtype) not in _seen
            _seen.add((x.shape, x.dtype))
            return x.copy() if is_first else x
    """
    spec = (HERE / "planted.yaml").read_text()
    return build(tmp_path_factory.mktemp("planted"), spec, kernels=kernels).__name__
