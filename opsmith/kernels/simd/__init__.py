"""Helpers for CPU kernels that work in vectors. There are no ops here."""
