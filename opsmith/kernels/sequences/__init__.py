"""Recurrent networks, and the losses and decoders of sequences."""
