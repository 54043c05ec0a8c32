"""The backend of the device `cuda`, on CuPy."""
