"""What every other layer builds on: metas, storage, the thread's mode, and small shared helpers."""
