"""Exported random ops draw from PyTorch's generator."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import opsmith
import opsmith.torch

pytestmark = [
    pytest.mark.filterwarnings("ignore:`torch.jit.script"),  # PyTorch's own use of it
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
OPS = opsmith.torch.register("opsmith")
HALVES = torch.full((64,), 0.5)


def filled():
    x = torch.empty(64)
    OPS.gaussian_inplace_(x)
    return x


DRAWS = {
    "bernoulli": lambda: OPS.bernoulli(HALVES),
    "dropout": lambda: OPS.dropout(HALVES),
    "multinomial": lambda: OPS.multinomial(HALVES, 32),
    "randint": lambda: OPS.randint(0, 100, [64]),
    "randperm": lambda: OPS.randperm(64, torch.int64),
    "uniform": lambda: OPS.uniform([64], torch.float32, 0.0, 1.0, 0),
    "in place": filled,
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_seed_and_the_state_are_pytorch_s(name):
    draw, own = DRAWS[name], opsmith.get_rng_state()
    torch.manual_seed(3)
    first, state, second = draw(), torch.get_rng_state(), draw()
    assert not torch.equal(first, second)
    torch.set_rng_state(state)
    with torch.random.fork_rng():
        assert torch.equal(draw(), second)
    assert torch.equal(draw(), second)
    torch.manual_seed(3)
    assert torch.equal(draw(), first)
    assert_close(opsmith.get_rng_state(), own)


def test_a_call_that_draws_nothing_leaves_the_state():
    state = torch.get_rng_state()
    OPS.dropout(HALVES, is_test=True), OPS.uniform([4], torch.float32, 0.0, 1.0, 7)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("backend", "reentrant"), [(None, False), (None, True), ("aot_eager", False), ("inductor", False)]
)
def test_checkpointing_draws_the_same_again(backend, reentrant):
    def noisy(w):
        return OPS.dropout(w * OPS.bernoulli(HALVES)) * OPS.bernoulli(HALVES)

    def model(w):
        return checkpoint(noisy, w, use_reentrant=reentrant)

    run, found = torch.compile(model, backend=backend) if backend else model, []
    for seed in (0, 1, 0):
        torch.manual_seed(seed)
        out = run(w := torch.ones(64, requires_grad=True))
        out.sum().backward()
        assert_close(w.grad, out)
        found.append(out.tolist())
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_compiled_draws_are_the_eager_ones(mode):
    def draw_all():
        return [draw() for draw in DRAWS.values() for _ in range(2)]

    found = []
    for run in (draw_all, torch.compile(draw_all, backend="aot_eager", fullgraph=True)):
        torch.manual_seed(0)
        with mode():
            found.append([run(), run()])
    assert_close(*found)


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return OPS.uniform([1], torch.float32, 0.0, 1.0, 0).item(), opsmith.rand([1]).item()


@pytest.mark.parametrize("loader", [torch.utils.data.DataLoader, opsmith.io.DataLoader])
def test_each_worker_draws_its_own_numbers_in_each_pass(loader):
    def two_passes():
        torch.manual_seed(0)
        opsmith.seed(0)
        return [field.item() for _ in range(2) for batch in loader(Noise(), num_workers=2) for field in batch]

    Noise()[0]
    drawn = two_passes()
    assert len(set(drawn)) == 8 and two_passes() == drawn
