"""Exchange with NumPy and DLPack."""

__all__: list[str] = []
