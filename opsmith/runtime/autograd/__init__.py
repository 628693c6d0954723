"""Reverse-mode differentiation of eager tensors."""
