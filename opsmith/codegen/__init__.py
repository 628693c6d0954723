"""From YAML specs to generated code. Imports neither Numba, NumPy nor the rest of opsmith."""
