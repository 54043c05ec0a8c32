"""Machine code for the CPU: writing it, loading it, and its threads and memory."""
