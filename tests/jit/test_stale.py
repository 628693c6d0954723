"""Whatever Python state a traced function reads, it follows a change to it as the eager function does.

Each case makes a function of one tensor, and a change that alters its result.
"""

import array
import collections
import contextlib
import contextvars
import copy
import ctypes
import dataclasses
import enum
import functools
import gc
import itertools
import json
import logging
import operator
import os
import random
import sys
import threading
import types
import typing
import weakref
from functools import partial
from pathlib import Path
from types import SimpleNamespace as Box

import numpy as np
import pytest

import opsmith
from opsmith import jit, nn

CASES, UNCHECKABLE = [], []
case = CASES.append


def uncheckable(make):
    """No guard can see its state, so it is traced at every call."""
    CASES.append(make)
    UNCHECKABLE.append(make)


def setter(owner, name, value=2.0):
    return partial(setattr, owner, name, value)


def without_source(text, **names):
    exec(text, names)
    return names


@dataclasses.dataclass
class Inner:
    w: float = 1.0


@dataclasses.dataclass
class Outer:
    inner: Inner = dataclasses.field(default_factory=Inner)


class Scale(nn.Layer):
    def __init__(self, w=1.0):
        super().__init__()
        self.w = w

    def forward(self, x):
        return x * self.w


def nested(read):
    config = Outer()
    return lambda x: x * read(config), setter(config.inner, "w")


READERS = {
    "asdict": lambda c: dataclasses.asdict(c)["inner"]["w"],
    "astuple": lambda c: dataclasses.astuple(c)[0][0],
    "attrgetter": operator.attrgetter("inner.w"),
    "deepcopy": lambda c: copy.deepcopy(c).inner.w,
    "format": lambda c: float("{.inner.w}".format(c)),  # noqa: UP032
    "f-string": lambda c: float("2.0" in f"{c}"),
    "equality": lambda c: float(c == Outer()),
    "membership": lambda c: float(Outer() in [c]),
    "key": lambda c: float(max([Inner(1.5), c.inner], key=operator.attrgetter("w")) is c.inner),
    "generator": lambda c: sum(map(operator.attrgetter("inner.w"), (item for item in [c]))),
    "eval": lambda c: eval("c.inner.w"),
    "eval with names": lambda c: eval("d.inner.w", {"d": c}),
    "vars": lambda c: vars(vars(c)["inner"])["w"],
    "json": lambda c: json.loads(json.dumps(c, default=vars))["inner"]["w"],
    "no source": without_source("def f(c): return c.inner.w")["f"],
}
for _name, _read in READERS.items():
    case(pytest.param(partial(nested, _read), id=_name))

SEQUENCES = {
    "array": lambda: array.array("d", [1, 1]),
    "bytearray": lambda: bytearray([1, 1]),
    "memoryview": lambda: memoryview(bytearray([1, 1])),
    "ctypes": lambda: (ctypes.c_double * 2)(1, 1),
    "deque": lambda: collections.deque([1, 1]),
    "UserList": lambda: collections.UserList([1, 1]),
    "long list": lambda: [1] * 1000,
    "large array": lambda: np.ones(70_000, "float32"),
    "strided array": lambda: np.ones(140_000, "float32")[::2],
}


def first_of(items):
    first, *_ = items
    return first


def sequence(make, read):
    items = make()
    return lambda x: x * len(items) * float(read(items)), partial(operator.setitem, items, 0, 2)


for _name, _make in SEQUENCES.items():
    for _how, _read in {"index": lambda s: s[0], "slice": lambda s: list(s)[:1][0], "unpack": first_of}.items():
        if "array" not in _name or _how != "slice":
            case(pytest.param(partial(sequence, _make, _read), id=f"{_name}-{_how}"))


@case
def large_array_as_tensor():
    mask = np.ones((300, 300), "float32")
    return lambda x: x * opsmith.to_tensor(mask).mean(), partial(mask[:150].fill, 0)


@case
def part_of_large_array():
    table = np.ones((40_000, 2), "float32")
    return lambda x: x * opsmith.to_tensor(table[7]), partial(table[7].fill, 3)


@case
def array_as_index():
    index = np.array([0, 0])
    return lambda x: x[index] * len(index), partial(index.fill, 1)


@case
def context_variable():
    variable = contextvars.ContextVar("w", default=1.0)
    return lambda x: x * variable.get(), partial(variable.set, 2.0)


@case
def thread_local():
    local = threading.local()
    local.w = 1.0
    return lambda x: x * operator.attrgetter("w")(local), setter(local, "w")


@case
def weak_reference():
    inner = Inner()
    reference = weakref.ref(inner)
    return lambda x: x * reference().w, setter(inner, "w")


@case
def mapping_proxy_as_keywords():
    options = {"w": 1.0}
    proxy = types.MappingProxyType(options)
    return lambda x: x * {**proxy}["w"], partial(options.update, w=2.0)


@case
def chain_map():
    maps = collections.ChainMap({}, {"w": 1.0})
    return lambda x: x * maps["w"], partial(maps.update, w=2.0)


@case
def slots():
    class Slotted:
        __slots__ = ("inner",)

    thing = Slotted()
    thing.inner = Inner()
    return lambda x: x * operator.attrgetter("inner.w")(thing), setter(thing.inner, "w")


@case
def class_attribute_read_in_c():
    class Base:
        w = 1.0

    thing = type("Derived", (Base,), {})()
    return lambda x: x * operator.attrgetter("w")(thing), setter(Base, "w")


@case
def descriptor():
    w = [1.0]

    class Field:
        def __get__(self, instance, owner):
            return [w[0]]

    thing = type("Holder", (), {"w": Field()})()
    return lambda x: x * thing.w[0], partial(w.insert, 0, 2.0)


@case
def reflected_operator():
    box = Box(w=1.0)

    class Factor:
        def __rmul__(self, other):
            return other * box.w

    factor = Factor()
    return lambda x: x * (3 * factor), setter(box, "w")


@case
def post_init():
    box = Box(w=1.0)

    @dataclasses.dataclass
    class Derived:
        def __post_init__(self):
            self.w = box.w

    return lambda x: x * Derived().w, setter(box, "w")


@case
def named_tuple_and_enum():
    class Kind(enum.Enum):
        A, B = 1, 2

    class Pair(typing.NamedTuple):
        kind: Kind
        inner: Inner

    pair = Pair(Kind.B, Inner())
    return lambda x: x * pair.kind.value * pair.inner.w, setter(pair.inner, "w")


@case
def pattern():
    box = Box(w=1.0)

    def function(x):
        match 1.0:
            case box.w:
                return x
        return x * 2

    return function, setter(box, "w")


@case
def import_inside():
    module = sys.modules["stale_settings"] = types.ModuleType("stale_settings")
    module.W = 1.0

    def function(x):
        from stale_settings import W

        return x * W

    return function, setter(module, "W")


@case
def module_named_without_source():
    module = types.ModuleType("settings")
    module.inner = Inner()
    return without_source("def f(x): return x * m.inner.w", m=module)["f"], setter(module.inner, "w")


@case
def global_of_a_callee_without_source():
    names = without_source("W = 1\ndef g(): return W\ndef f(x): return x * g()")
    return names["f"], partial(names.update, W=2)


@case
def closure_without_source():
    text = "def make(w):\n def f(x): return x * w\n def change():\n  nonlocal w\n  w = 2\n return f, change"
    return without_source(text)["make"](1)


@case
def environment_without_source():
    os.environ["STALE_W"] = "1"
    function = without_source("def f(x): return x * int(os.getenv('STALE_W'))", os=os)["f"]
    return function, partial(os.environ.update, STALE_W="2")


@case
def default_argument():
    def function(x, w=1.0):
        return x * w

    return function, setter(function, "__defaults__", (2.0,))


@case
def reloaded_code():
    def function(x):
        return x * 1

    return function, setter(function, "__code__", (lambda x: x * 2).__code__)


@case
def patched_property():
    class Holder:
        w = property(lambda self: 1.0)

    holder = Holder()
    return lambda x: x * holder.w, setter(Holder, "w", property(lambda self: 2.0))


@case
def patched_special_method():
    class Holder:
        def __getitem__(self, key):
            return 1.0

    holder = Holder()
    return lambda x: x * holder[0], setter(Holder, "__getitem__", lambda self, key: 2.0)


@case
def patched_base_method():
    class Base(Scale):
        pass

    class Derived(Base):
        def forward(self, x):
            return super().forward(x)

    return Derived(), setter(Base, "forward", lambda self, x: x * 2)


@case
def patched_tensor_method():
    return lambda x: x.clone(), setter(opsmith.Tensor, "clone", lambda x: x * 2)


@case
def cache_cleared():
    box = Box(w=1.0)
    cached = functools.lru_cache(lambda: box.w)
    return lambda x: x * cached(), lambda: (setattr(box, "w", 2.0), cached.cache_clear())


@case
def cache_kept():
    box = Box(w=1.0, b=0.0)
    cached = functools.lru_cache(lambda: box.w)
    return lambda x: x * cached() + box.b, partial(vars(box).update, w=2.0, b=5.0)


@case
def layers_unpacked():
    layers = nn.LayerList([Scale(), Scale()])
    return lambda x: first_of(layers)(x), partial(layers.insert, 0, Scale(2.0))


@case
def layer_without_source():
    kind = without_source("class L(nn.Layer):\n def forward(self, x): return x * self.part.w", nn=nn)["L"]
    layer = kind()
    layer.part = Scale()
    return layer, setter(layer.part, "w")


@case
def flag_of_an_unused_parameter():
    layer = nn.Linear(2, 2)
    return lambda x: x * sum(p.trainable for p in layer.parameters()), setter(layer.bias, "trainable", False)


@case
def shape_of_an_unused_tensor():
    tensor = opsmith.ones([2])
    return lambda x: x * tensor.shape[0], setter(tensor, "data", opsmith.ones([3]))


@case
def learning_rate():
    optimizer = opsmith.optimizer.SGD(1.0, nn.Linear(2, 2).parameters())
    return lambda x: x * optimizer.get_lr(), partial(optimizer.set_lr, 2.0)


@case
def scheduler():
    rate = opsmith.optimizer.lr.ExponentialDecay(1.0, 0.5)
    optimizer = opsmith.optimizer.SGD(rate, nn.Linear(2, 2).parameters())
    return without_source("def f(x): return x * optimizer.get_lr()", optimizer=optimizer)["f"], rate.step


@case
def flag():
    name = "FLAGS_pir_apply_inplace_pass"
    opsmith.set_flags({name: False})
    return lambda x: x * opsmith.get_flags(name)[name], partial(opsmith.set_flags, {name: True})


@case
def logging_level():
    logger = logging.Logger("stale", logging.INFO)
    return lambda x: x * logger.getEffectiveLevel(), partial(logger.setLevel, logging.DEBUG)


@case
def class_body():
    box = Box(w=1.0)

    def function(x):
        class Local:
            w = box.w

        return x * Local.w

    return function, setter(box, "w")


@case
def class_namespace():
    kind = type("Holder", (), {"w": 1.0})
    return lambda x: x * vars(kind)["w"], setter(kind, "w")


@case
def single_dispatch():
    @functools.singledispatch
    def weight(value):
        return 1.0

    return lambda x: x * weight(1), partial(weight.register, int, lambda value: 2.0)


@case
def chained_comparison_in_a_generator():
    level = np.ones(1)

    def weights():
        yield 1 if 0 < level < 2 else 2

    return lambda x: x * len(level) * next(weights()), partial(level.fill, 3)


@case
def detached_tensor_given_other_memory():
    tensor = opsmith.ones([2])
    return lambda x: x * tensor.detach(), setter(tensor, "data", opsmith.zeros([2]))


@case
def item_moved_to_the_next_list():
    first, second = [1, 2], [3]
    return lambda x: x * len(first) / len(second), lambda: second.insert(0, first.pop())


@case
def equal_item_of_another_kind():
    items = [1]
    return lambda x: x * (type(items[0]) is int), partial(operator.setitem, items, 0, True)


@case
def special_method_added():
    holder = type("Holder", (), {})()
    return lambda x: x * bool(holder), setter(type(holder), "__len__", lambda self: 0)


@case
def class_replaced():
    holder = Inner()
    return lambda x: x * isinstance(holder, Inner), setter(holder, "__class__", Outer)


@case
def start_of_a_sum():
    start = np.ones(2, "float32")
    return lambda x: x * len(start) * opsmith.to_tensor(sum([1], start)), partial(start.fill, 2)


@case
def callback_of_a_layer_that_keeps_its_result():
    class Keeping(Scale):
        def forward(self, x):
            (self.last,) = map(super().forward, [partial(self.scaled, x)()])
            return self.last * ("log" in self.files)

        def scaled(self, x):
            return x * self.w

    layer = Keeping()
    layer.files = {"log": sys.stdout}
    return layer, setter(layer, "w")


@uncheckable
def checkpoint():
    path = Path(os.environ["STALE_FOLDER"], "w")
    opsmith.save({"w": 1.0}, path)
    return lambda x: x * opsmith.load(path)["w"], partial(opsmith.save, {"w": 2.0}, path)


@uncheckable
def new_parameters():
    opsmith.seed(0)
    return lambda x: nn.Linear(2, 2)(x), dict


@uncheckable
def working_folder():
    os.chdir(os.sep)
    return lambda x: x * len(os.getcwd()), partial(os.chdir, sys.prefix)  # noqa: PTH109


@uncheckable
def random_numbers_without_source():
    generator = random.Random(0)
    return without_source("def f(x): return x * g.random()", g=generator)["f"], generator.random


@uncheckable
def counter_without_source():
    names = without_source("def f(x): return x * next(steps)", steps=itertools.count())
    return lambda x: operator.call(names["f"], x), dict


@uncheckable
def write_without_source():
    return without_source("def f(x):\n b.i.w += 1\n return x * b.i.w", b=Box(i=Inner()))["f"], dict


@pytest.fixture(autouse=True)
def restored(monkeypatch, tmp_path):
    monkeypatch.setenv("STALE_FOLDER", str(tmp_path))
    monkeypatch.chdir(".")
    monkeypatch.setenv("STALE_W", "")
    monkeypatch.setitem(sys.modules, "stale_settings", None)


def run(make, wrap):
    with pytest.MonkeyPatch.context() as patch:  # to take back what a case patches
        patch.setattr(opsmith.Tensor, "clone", opsmith.Tensor.clone)
        function, change = make()
        function, x = wrap(function), opsmith.to_tensor([1.0, 3.0])
        results, programs = [], set()
        for _ in range(11):  # enough for the guards to be compiled
            results.append(function(x).tolist())
            programs.add(getattr(getattr(function, "forward", function), "main_program", None))
        change()
        return [*results, function(x).tolist(), function(x).tolist()], len(programs)


@pytest.mark.parametrize("make", CASES)
def test_a_change_is_followed(make):
    wanted, _ = run(make, lambda function: function)
    got, traces = run(make, jit.to_static)
    assert wanted[-1] != wanted[0]
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
    assert traces <= 2 or make in UNCHECKABLE


@pytest.mark.parametrize("kind", [set, collections.deque, bytearray])
def test_a_change_inside_an_argument_is_followed(kind):
    function, x, items = jit.to_static(lambda x, items: x * len(items)), opsmith.ones([1]), kind([1])
    assert function(x, items).item() == 1
    items.clear()
    assert function(x, items).item() == 0


def test_the_rest_of_an_array_is_not_compared():
    data = np.ones((5, 2), "float32")
    function, x = jit.to_static(lambda x: x * len(data) * data.shape[1] * opsmith.to_tensor(data[0])), opsmith.ones([2])
    function(x)
    program = function.main_program
    data[1:] = 0
    assert function(x).tolist() == [10, 10]
    assert function.main_program is program


def test_a_setting_that_the_function_makes_is_made_at_each_call():
    function = jit.to_static(lambda: opsmith.set_default_dtype("float64"))
    try:
        for _ in range(3):
            opsmith.set_default_dtype("float32")
            function()
            assert opsmith.get_default_dtype() == opsmith.float64
    finally:
        opsmith.set_default_dtype("float32")


def test_an_unconverted_write_under_a_tensor_condition_is_refused():
    count = without_source("def f(): box.inner.w += 1", box=Outer())["f"]

    def function(x):
        if x.sum() > 0:
            count()
        return x

    with pytest.raises(jit.ConversionError, match=r"(?s)test_stale.py.*changes the caller's state"):
        jit.to_static(function)(opsmith.ones([1]))


def test_a_trace_function_of_a_debugger_goes_on_being_called():
    before, names = sys.gettrace(), []

    def tracer(frame, event, argument):
        names.append(frame.f_code.co_name)

    sys.settrace(tracer)
    try:
        jit.to_static(Scale())(opsmith.ones([1]))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    assert "forward" in names


# Training steps


class Damped(opsmith.optimizer.Optimizer):
    settings = None

    def _append_optimize_op(self, block, pair):
        rate = self.get_lr() * self.settings.inner.w * getattr(pair[0], "boost", 1.0)
        pair[0].subtract_(pair[1] * rate)


def training(kind):
    opsmith.seed(0)
    model = nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.1))
    parts = Box(model=model, clip=nn.ClipGradByGlobalNorm(100.0), decay=opsmith.regularizer.L2Decay(0.1))
    parts.optimizer = optimizer = kind(
        0.1, parameters=model.parameters(), grad_clip=parts.clip, weight_decay=parts.decay
    )
    optimizer.settings = Outer()

    def step(x):
        model(x).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    return step, parts


def more_parameters(parts):
    parts.model.append(nn.Linear(2, 2))
    parts.optimizer._add_param_group({"params": parts.model[-1].parameters()})


Momentum = opsmith.optimizer.Momentum
CHANGES = {
    "clip": (Momentum, lambda p: setattr(p.clip, "clip_norm", 0.1)),
    "decay": (Momentum, lambda p: setattr(p.decay, "_coeff", 0.9)),
    "momentum": (Momentum, lambda p: setattr(p.optimizer, "_momentum", 0.1)),
    "group": (Momentum, lambda p: p.optimizer._param_groups[0].update(learning_rate=3.0)),
    "new group": (Momentum, more_parameters),
    "frozen": (Momentum, lambda p: setattr(p.model[0].bias, "trainable", False)),
    "regularizer": (Momentum, lambda p: setattr(p.model[0].weight, "regularizer", opsmith.regularizer.L2Decay(2.0))),
    "hook": (Momentum, lambda p: p.model[0].register_forward_post_hook(lambda layer, x, y: y * 2)),
    "own option": (Damped, lambda p: setattr(p.optimizer.settings.inner, "w", 0.5)),
    "own rate": (Damped, lambda p: p.optimizer.set_lr(0.5)),
    "own mark": (Damped, lambda p: setattr(p.model[0].weight, "boost", 4.0)),
}


@pytest.mark.parametrize(("kind", "change"), CHANGES.values(), ids=CHANGES)
def test_a_step_follows_a_change(kind, change):
    def trained(wrap, change):
        step, parts = training(kind)
        step, x, programs = wrap(step), opsmith.to_tensor([[1.0, 3.0]]), set()
        for index in range(14):
            if index == 12:
                change(parts)
            step(x)
            programs.add(getattr(step, "main_program", None))
        assert len(programs) <= 5
        return [*parts.model[0].weight.tolist(), parts.model[0].bias.tolist()]

    wanted = trained(lambda step: step, change)
    assert not np.allclose(wanted, trained(lambda step: step, lambda parts: None), rtol=1e-4)
    np.testing.assert_allclose(trained(jit.to_static, change), wanted, rtol=1e-5, atol=1e-6)


def test_a_change_inside_a_regularizer_of_one_parameter_is_followed():
    def trained(wrap):
        step, parts = training(Momentum)
        step, x, weight = wrap(step), opsmith.to_tensor([[1.0, 3.0]]), parts.model[0].weight
        weight.regularizer = opsmith.regularizer.L2Decay(0.1)
        step(x), step(x), step(x)
        weight.regularizer._coeff = 3.0
        step(x)
        return weight.tolist()

    np.testing.assert_allclose(trained(jit.to_static), trained(lambda step: step), rtol=1e-5)


def test_a_late_gradient_hook_is_refused_until_it_is_removed():
    step, parts = training(Momentum)
    step, x = jit.to_static(step), opsmith.ones([1, 2])
    for _ in range(2):
        step(x), step(x), step(x)
        handle = parts.model[0].weight.register_hook(lambda grad: grad * 0)
        with pytest.raises(jit.ConversionError, match=r"(?s)test_stale.py.*has a hook"):
            step(x)
        handle.remove()


@pytest.mark.parametrize("why", ["has a hook", "was computed outside"])
def test_backward_looks_at_each_argument_that_it_reaches(why):
    function = jit.to_static(lambda x: (x * x).sum().backward())
    function(opsmith.to_tensor([1.0], stop_gradient=False))
    x = opsmith.to_tensor([1.0], stop_gradient=False)
    if why == "has a hook":
        x.register_hook(print)
    else:
        x = x * 2
    with pytest.raises(jit.ConversionError, match=why):
        function(x)


def test_decorated_methods_keep_their_trace_while_other_attributes_change():
    class Trainer:
        def __init__(self):
            self.steps, self.scale, self.random = 0, 1, np.random.default_rng(0)

        @contextlib.contextmanager
        def doubled(self):
            self.scale *= 2
            yield
            self.scale //= 2

        @opsmith.no_grad()
        def evaluate(self, x):
            with self.doubled():
                return x * self.scale

    trainer, x = Trainer(), opsmith.to_tensor([1.0])
    traced = jit.to_static(trainer.evaluate)
    assert traced(x).item() == 2
    program, trainer.steps = traced.main_program, 1
    assert (traced(x).item(), traced.main_program) == (2, program)
    trainer.scale = 3
    assert traced(x).item() == 6


def test_tensors_that_unconverted_code_stores_are_those_of_the_run():
    source = "def keep(x):\n global last\n box.total = box.total + x\n box.table['x'] = x * 2\n last = (x * 3,)"
    box = Box(total=0, table={})
    names = without_source(source, box=box)
    keep = names["keep"]
    traced = jit.to_static(lambda x: keep(x))
    for value, total in ((1.0, 1), (2.0, 3)):
        traced(opsmith.to_tensor(value))
        assert [box.total.item(), box.table["x"].item(), names["last"][0].item()] == [total, value * 2, value * 3]


def test_unconverted_code_leaves_no_value_in_a_list():
    box = Box(seen=[1])
    keep = without_source("def keep(box, x):\n box.seen.append(x * 2)")["keep"]
    with pytest.raises(jit.ConversionError, match="puts a tensor into a list"):
        jit.to_static(lambda x: keep(box, x))(opsmith.to_tensor(1.0))
    assert box.seen == [1]


def test_a_callback_of_the_collector_is_no_part_of_a_trace():
    phases = []

    @jit.to_static
    def function(x):
        sizes = [[size] for size in range(5000)]
        return x * len(sizes) if x.sum() > 0 else x

    gc.callbacks.append(lambda phase, info: phases.append(phase))
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1 << 30)  # so that one is due the moment that the collector may run again
    try:
        programs = [(function(opsmith.ones([1])), function.main_program)[1] for _ in range(2)]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert programs[0] is programs[1]
