"""One YAML entry and one Python function make an op."""

__version__ = "0.1.0"
