"""Comparisons and selection."""

__all__: list[str] = []
