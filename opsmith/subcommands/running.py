"""The subcommands that run a library's kernels."""
