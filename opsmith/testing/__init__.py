"""Checks an op library against its own specs."""
