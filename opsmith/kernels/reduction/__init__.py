"""Sums, extremes, norms, moments and scans."""
