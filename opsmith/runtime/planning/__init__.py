"""What a lowering works with: the marks of an author's functions, buffers, the context, and the plan."""
