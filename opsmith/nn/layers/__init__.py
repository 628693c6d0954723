"""The built-in layers, by family."""
