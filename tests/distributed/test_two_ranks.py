import re

import pytest

from tests.distributed.launch import two_ranks
from tests.distributed.on_each_rank import CHECKS

START = "import sys, time, opsmith; from opsmith import distributed as dist; rank = dist.get_rank()\n"
JOIN = "dist.init_parallel_env()\n"


def test_the_checks_pass_on_both_ranks():
    done = two_ranks("-W", "error::RuntimeWarning", "-m", "tests.distributed.on_each_rank")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("passed on rank") == 2 * len(CHECKS)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (JOIN + "1 / (1 - rank); dist.barrier()", r"(?s)Rank 1 of 2 failed.*Traceback.*ZeroDivisionError"),
        (JOIN + "1 / rank; time.sleep(1000)", r"(?s)Rank 0 of 2 failed.*Traceback.*ZeroDivisionError"),
        ("1 / rank\n" + JOIN + "dist.barrier()", r"(?s)Traceback.*ZeroDivisionError"),
        (JOIN + "sys.exit(3) if rank else dist.barrier()", r"rank 0 is at barrier\(\), but rank 1 is at its exit"),
    ],
    ids=["the other waits", "the other is busy", "before the start", "an early exit"],
)
def test_a_failure_ends_the_job(script, message):
    done = two_ranks("-c", START + script, seconds=60)
    assert done.returncode != 0
    assert re.search(message, done.stderr), done.stderr


def test_a_chosen_number_of_threads_stays():
    done = two_ranks("-c", START + JOIN + "assert opsmith.get_num_threads() == 3", seconds=60, OPSMITH_NUM_THREADS="3")
    assert done.returncode == 0, done.stderr
