"""Which ops each backend can run, and which kernels it still needs."""
