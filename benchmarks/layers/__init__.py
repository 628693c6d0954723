"""Layers with a speed target of their own. Each module has a function `cases`."""
