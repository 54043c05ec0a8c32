"""The device `sim`. Its arrays are not NumPy's, so it runs only its own kernels."""

from opwright import Backend
from opwright_sim import driver

BACKEND = Backend(
    "sim",
    xp=driver,
    array_type=driver.Buffer,
    from_numpy=lambda array, device: driver.upload(array),
    to_numpy=driver.download,
    kernels="opwright_sim.kernels",
)
