"""Ops that make a tensor from attributes: constants, ranges and diagonals."""
