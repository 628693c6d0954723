"""Runs plans with their kernels as plain Python."""
