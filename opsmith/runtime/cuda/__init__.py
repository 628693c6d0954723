"""The CUDA back end. Only `toolkit.py` imports numba-cuda, and only `hardware.py` imports CuPy."""
