import pytest

import opwright as ow


@pytest.fixture
def threads():
    """`set_num_threads`, for the length of a test."""
    before = ow.get_num_threads()
    yield ow.set_num_threads
    ow.set_num_threads(before)
