"""Softmax, and batch, layer and RMS normalisation."""
