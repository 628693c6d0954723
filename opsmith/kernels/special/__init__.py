"""Special functions. They are series and recurrences, most with no branch that keeps a loop from vectorising."""
