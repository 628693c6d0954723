"""The commands that describe ops. They need both a library's specs and its imported kernels."""
