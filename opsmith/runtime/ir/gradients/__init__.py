"""Differentiates programs."""
