"""Turns kernel source into functions that Numba can compile, and caches the results."""
