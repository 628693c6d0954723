"""The built-in kernels: a file per family of ops, each kernel beside its infer_meta function."""
