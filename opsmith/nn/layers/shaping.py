"""Padding and flattening."""

__all__: list[str] = []
