"""Replays: a launcher's NumPy calls, recorded once and then made from machine code.

On small arrays nearly all of NumPy's time goes to choosing a loop. A replay calls the
loops that NumPy chose, on memory laid out the same way, and so gives the same bits.
"""
