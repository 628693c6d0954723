import itertools

import opsmith
from tests.peers.harness import paddle


def test_ranks_get_the_batches_that_paddle_gives_them():
    for size, *options in itertools.product((1, 12, 23), (1, 4), (3,), range(3), (False, True), (False, True)):
        ours, theirs = (library.io.DistributedBatchSampler(range(size), *options) for library in (opsmith, paddle))
        assert (len(ours), list(ours), list(ours)) == (len(theirs), list(theirs), list(theirs))
