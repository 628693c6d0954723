"""Paddle's second spellings, in PyTorch's style. `table.py` lists them all, and the other modules apply it."""
