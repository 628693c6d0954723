"""Convolution. `ops` holds what the specs name, and `products` chooses among `planar`, `pointwise` and `kernels`."""
