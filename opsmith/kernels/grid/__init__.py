"""Helpers for CUDA kernels that share work out over a grid. There are no ops here."""
