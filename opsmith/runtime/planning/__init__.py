"""How a plan is made: the `Context` that a lowering works with, its checks, and raw copies."""
