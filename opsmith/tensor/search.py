"""Ranking and sorting."""

__all__: list[str] = []
