"""Handing parts of a program to other runtimes, and exporting whole programs."""
