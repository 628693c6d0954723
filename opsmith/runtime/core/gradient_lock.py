"""Adding to a `grad` is a read, a sum and a store, and another thread may run during the sum."""

import os
import threading

gradient_lock = threading.RLock()

# A child must not inherit it from a thread that the child does not have.
os.register_at_fork(
    before=gradient_lock.acquire, after_in_parent=gradient_lock.release, after_in_child=gradient_lock.release
)
