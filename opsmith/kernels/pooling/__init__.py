"""Pooling. `ops` holds what the specs name, `general` pools any windows, and `squares` 2 x 2 ones quickly."""
