"""Fourier transforms, and the frames of signals."""
