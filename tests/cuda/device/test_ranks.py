from tests.distributed.launch import two_ranks

SCRIPT = """
import opsmith
from opsmith import distributed as dist

dist.init_parallel_env()
opsmith.set_device("gpu")
model = opsmith.DataParallel(opsmith.nn.Linear(1, 1))
model(x := opsmith.to_tensor([[dist.get_rank() + 1.0]])).backward()
dist.all_gather(found := [], x)
found += [parameter.grad for parameter in model.parameters()]
assert [(x.item(), x.place.device_name) for x in found] == [(value, "gpu:0") for value in (1, 2, 1.5, 1)]
"""


def test_gpu_tensors_travel_between_ranks():
    done = two_ranks("-c", SCRIPT)
    assert done.returncode == 0, done.stderr
