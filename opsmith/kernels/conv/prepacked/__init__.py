"""Convolutions of NHWC images with filters that are packed once and kept, and with their whole epilogue."""
