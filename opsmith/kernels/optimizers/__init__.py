"""The optimizer ops. Each is one pass over memory, in float32 for half-precision parameters."""
