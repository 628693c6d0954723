"""Softmax."""

__all__: list[str] = []
