def test_freed_blocks_go_back_to_the_system(python):
    script = """
    import time
    import numpy as np
    import opsmith

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096

    np.ones(30_000_000, "uint8")  # freeing this makes malloc keep smaller blocks in its heap
    opsmith.ones([1_000_000])
    before = resident()
    tensors = [opsmith.ones([size]) for size in [50_000_000] + [1_000_000] * 51]
    kept = tensors.pop()
    grown = resident() - before
    del tensors
    deadline = time.monotonic() + 60
    while resident() - before > grown / 10 and time.monotonic() < deadline:
        time.sleep(0.1)
    print(grown > 350e6, resident() - before <= grown / 10, np.asarray(kept).all())
    """
    assert python(script) == "True True True"
