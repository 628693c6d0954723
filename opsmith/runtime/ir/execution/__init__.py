"""Turns programs into plans, and runs them."""
