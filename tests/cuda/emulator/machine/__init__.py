"""The part of the emulator that runs beside the kernels, compiled by Numba or written as LLVM IR."""
