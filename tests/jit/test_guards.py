"""A recording knows which Python state it read, and hands back its writes undone."""

import collections
import contextlib
import functools
import os
import sys
import types

import numpy as np
import pytest

import opsmith as paddle
from opsmith import nn, static
from opsmith.jit.conversion import Recording, guards
from opsmith.runtime.ir.core import Value

GAIN = 2.0


@pytest.fixture(autouse=True)
def gather_even_a_few_guards(monkeypatch):
    monkeypatch.setattr(guards, "_FEWEST_GATHERED", 1)


def record(function, *watched):
    recording = Recording()
    with static.program_guard(static.Program(), static.Program()):
        for thing in watched:
            recording.watch(thing)
        recording.call(function, static.data("x", [2, 2], "float32"))
    return recording


class Block(nn.Layer):
    offset = 1

    def __init__(self):
        super().__init__()
        self.disabled, self.unread, self._scale = False, 0, 0.5
        self.config = types.SimpleNamespace(sizes={"a": [1, 2]}, table=np.ones(2, "float32"))
        self.body = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5))
        self.extras = nn.LayerList([nn.ReLU()])
        self.mask = paddle.ones([2])

    @property
    def scale(self):
        return self._scale

    def forward(self, x):
        if self.disabled or hasattr(self, "bypass"):
            return x
        for layer in self.extras:
            x = layer(x)
        gain = GAIN * self.scale * sum(self.config.sizes["a"]) * float(self.config.table[0])
        self.last = self.body(x) * gain * self.mask + self.offset
        return self.last


class Disabled(Block):
    disabled = property(lambda self: True)


def all_disabled(self, name):
    return name == "disabled" or object.__getattribute__(self, name)


@pytest.mark.parametrize(
    "change",
    [
        lambda block, patch: setattr(block, "disabled", True),
        lambda block, patch: setattr(block, "disabled", 0),
        lambda block, patch: setattr(block, "bypass", None),
        lambda block, patch: setattr(block, "_scale", 0.25),
        lambda block, patch: setattr(block, "mask", paddle.ones([2])),
        lambda block, patch: setattr(block, "forward", abs),
        lambda block, patch: setattr(block.body[1], "p", 0.1),
        lambda block, patch: block.config.sizes["a"].append(3),
        lambda block, patch: block.config.table.fill(2),
        lambda block, patch: block.eval(),
        lambda block, patch: block.extras.append(nn.Tanh()),
        lambda block, patch: block.register_forward_pre_hook(print),
        lambda block, patch: block.body[0].register_forward_post_hook(print),
        lambda block, patch: patch.setattr(Block, "offset", 2),
        lambda block, patch: patch.setattr(Block, "disabled", property(lambda self: True), raising=False),
        lambda block, patch: patch.setattr(Block, "forward", lambda self, x: x),
        lambda block, patch: patch.setattr(Block, "__getattribute__", all_disabled),
        lambda block, patch: setattr(block, "__class__", Disabled),
        lambda block, patch: setattr(block, "__dict__", vars(block) | {"disabled": True}),
        lambda block, patch: delattr(block, "disabled"),
        lambda block, patch: vars(block.body[1]).update(p=0.1),
        lambda block, patch: block.config.sizes.update(a=[5]),
        lambda block, patch: block.extras._sub_layers.clear(),
        lambda block, patch: patch.setitem(globals(), "GAIN", 3.0),
    ],
)
@pytest.mark.parametrize("calls", [1, 20])
def test_a_change_to_what_was_read_is_seen(change, calls, monkeypatch):
    block = Block()
    guards = record(nn.Sequential(block)).guards
    assert all(guards.hold() for _ in range(calls))
    change(block, monkeypatch)
    assert not guards.hold()


def test_equal_values_and_unread_attributes_do_not_matter():
    block = Block()
    guards = record(nn.Sequential(block)).guards
    assert all(guards.hold() for _ in range(20))
    block.unread, block._scale, block.last = 1, float("0.5"), None
    block.mask.add_(block.mask)
    assert guards.hold()


class Slotted:
    __slots__ = ("rate",)


class Plain:
    pass


@pytest.mark.parametrize("kind", [Slotted, Plain])
@pytest.mark.parametrize("equal_values", [0, 1, 2, 30])
def test_a_change_is_seen_after_equal_values_have_come_and_gone(kind, equal_values):
    def assign(text):
        for _ in range(20):  # which Python specialises; and a new float takes the address of an old one
            box.rate = None
            box.rate = float(text)

    box = kind()
    assign("0.5")
    guards = record(lambda x: x * box.rate).guards
    assert all(guards.hold() for _ in range(20))
    for _ in range(equal_values):
        assign("0.5")
        assert guards.hold()
    assign("0.25")
    assert not guards.hold()
    assign("0.5")
    assert guards.hold()


def test_a_property_that_agrees_at_first_is_followed(monkeypatch):
    box, rates = Plain(), [0.5]
    box.rate = 0.5
    guards = record(lambda x: x * box.rate).guards
    assert all(guards.hold() for _ in range(20))
    monkeypatch.setattr(Plain, "rate", property(lambda self: rates[0]), raising=False)
    assert guards.hold()
    rates[0] = 0.25
    assert not guards.hold()


def test_the_order_of_an_ordered_dict_is_guarded():
    rates = collections.OrderedDict(a=1.0, b=2.0)
    guards = record(lambda x: [x * rate for rate in rates.values()]).guards
    assert all(guards.hold() for _ in range(20))
    rates.move_to_end("a")
    assert not guards.hold()


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="dicts have no version")
def test_only_the_guards_of_what_was_assigned_are_asked(monkeypatch):
    block, asked = Block(), []
    found = record(nn.Sequential(block)).guards
    assert all(found.hold() for _ in range(20))
    holds = guards.AttributeGuard.holds
    monkeypatch.setattr(guards.AttributeGuard, "holds", lambda self: asked.append(self.owner) or holds(self))
    block.unread = 1
    assert found.hold()
    assert set(asked) == {block}
    asked.clear()
    assert found.hold()
    assert not asked


def test_closure_variables_are_guarded_through_decorators():
    factor = 1

    @contextlib.contextmanager
    def scaled():
        yield factor

    def function(x):
        with scaled() as by:
            return x * by

    guards = record(function).guards
    assert guards.hold()
    factor = 2
    assert not guards.hold()


def test_a_cached_function_keeps_no_values_and_is_guarded(monkeypatch):
    @functools.cache
    def mask(size):
        return paddle.ones([size]) * float(os.getenv("MASK_GAIN", "1"))

    guards = record(lambda x: x * mask(2)).guards
    assert mask(2).tolist() == [1, 1]
    monkeypatch.setenv("MASK_GAIN", "2")
    assert guards.hold()
    mask.cache_clear()
    assert not guards.hold()


def test_writes_are_undone_and_handed_back():
    box, calls = types.SimpleNamespace(), 0

    def function(x):
        nonlocal calls
        calls += 1
        box.rows = [x]
        box.rows.append(x * 2)
        box.total = float(x.sum())

    recording = record(function)
    assert (calls, vars(box)) == (0, {})
    (count, one), (keep, rows), (total, _) = recording.stores
    assert [type(row) for row in rows] == [Value, Value]
    assert recording.guards.hold()
    count(one), keep(["a", "b"]), total(1.5)
    assert (calls, vars(box)) == (1, {"rows": ["a", "b"], "total": 1.5})
    assert not recording.guards.hold()


def test_writes_are_undone_after_an_error():
    box = types.SimpleNamespace(last=None)

    def function(x):
        box.last = x
        raise KeyError

    with pytest.raises(KeyError):
        record(function)
    assert box.last is None


def test_a_change_made_by_unconverted_code_is_never_skipped():
    layer = nn.Dropout(0.5)
    guards = record(lambda x: layer.eval()(x)).guards
    layer.train()
    assert not guards.hold()


def test_watch_covers_attributes_and_small_containers():
    thing = types.SimpleNamespace(groups=[{"rate": 0.1}])
    guards = record(lambda x: x, thing).guards
    assert guards.hold()
    thing.groups[0]["rate"] = 0.2
    assert not guards.hold()
