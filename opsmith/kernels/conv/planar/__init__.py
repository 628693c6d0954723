"""Convolutions with few filters in a group, depthwise ones above all. Vectors run along the rows of NCHW planes.

A task copies a band of each plane into its thread's own memory, padded, and splits it by the phases of the stride.
Each tap then reads one unbroken run there, which passes from row to row; what lands between rows is never stored.
"""
