"""`Layer`, and the built-in layers by family, in the modules where Paddle has them."""
