"""What an op is: its definition, its inference, its lowering and its casts."""
