"""Arithmetic, functions of numbers, activations and logic."""
