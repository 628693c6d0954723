"""The CPU back end: native kernels, one thread pool, and a native loop that runs plans."""
