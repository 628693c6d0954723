"""Checks across the entries of a set, and the facts that they resolve."""
