"""Proves that a `prange` loop may be split, and checks indices."""
