"""Programs: a small SSA IR, its builder, its backward pass and its executor."""
