"""Row kernels: a schedule written out as vector code, with the elementwise bodies inlined into it."""
