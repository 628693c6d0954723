"""Block-level CUDA kernels, a module for each family. The lowerings beside this package call them on a GPU."""
