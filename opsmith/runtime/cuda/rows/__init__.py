"""Row kernels on a GPU: a team of threads takes each unit, and each thread takes four columns at a time."""
