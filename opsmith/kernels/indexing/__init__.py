"""Ops that read or write the elements that indices or masks choose."""
