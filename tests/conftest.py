import numpy as np
import pytest


@pytest.fixture(autouse=True)
def restarted_rng(request):
    """A test draws the same numbers from its module's `rng`, whichever ran before it."""
    rng = getattr(request.module, "rng", None)
    if isinstance(rng, np.random.Generator):
        bits = rng.bit_generator
        bits.state = type(bits)(bits.seed_seq).state
