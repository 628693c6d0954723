"""Sorting, and the positions of extremes."""
