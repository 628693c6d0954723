"""Convolution. `ops` holds what the specs name, and `products` plans the three products behind them all."""
