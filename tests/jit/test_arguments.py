"""A traced function sees its arguments as the eager one does."""

import collections
import copy
import dataclasses
import gc
import pickle
import types
import weakref

import numpy as np
import pytest

import opsmith
from opsmith import jit, nn, static, to_tensor
from opsmith.jit import to_static

F = nn.functional
Point = collections.namedtuple("Point", "x")


@dataclasses.dataclass
class Batch:
    x: object
    scale: float = 2.0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: object


class Plain:
    def __init__(self, x):
        self.x, self.itself = x, self


class Record(dict):
    def __init__(self, x):
        super().__init__(x=x)
        self.x = x


class Space(types.SimpleNamespace):
    def __init__(self, x):
        super().__init__(x=x)


def plain(value):
    if isinstance(value, (list, tuple)):
        return type(value), list(map(plain, value))
    if isinstance(value, (opsmith.Tensor, np.ndarray, np.generic)):
        return type(value), value.dtype, value.tolist()
    return type(value), value


@pytest.mark.parametrize("kind", [Batch, Frozen, Plain, Record, Space, Point])
def test_objects_that_hold_tensors_are_containers(kind):
    double, programs, alive = to_static(lambda batch: (batch.x * 2, batch)), set(), []
    for step in range(4):
        batch = kind(to_tensor([float(step)], stop_gradient=False))
        result, same = double(batch)
        result.backward()
        assert (result.item(), batch.x.grad.item(), same is batch) == (2 * step, 2, True)
        programs.add(double.main_program)
        alive.append(weakref.ref(batch.x))
    del batch, result, same
    gc.collect()
    assert len(programs) == 1
    assert [ref() for ref in alive[1:]] == [None] * 3


def test_setting_an_attribute_of_an_argument_reaches_the_caller():
    @to_static
    def advance(state):
        state.x, state.total = state.x * state.scale, float(state.x.sum())
        del state.itself

    for start in (1.0, 5.0):
        state = Plain(to_tensor([start]))
        state.scale = 3
        advance(state)
        assert (state.x.tolist(), state.total, hasattr(state, "itself")) == ([3 * start], start, False)


def test_equal_values_of_different_kinds_are_told_apart():
    values = [1, 1.0, True, np.float32(1), np.int64(1), 0.0, -0.0, 0j, [1], (1,), Point(1), {1}, {1.0}, slice(1)]
    values += [{1: 0}, {1.0: 0}, {True: 0}, {(1,): 0}, {(1.0,): 0}, {"a": 1, "b": 1}, {"b": 1, "a": 1}]
    values += [collections.OrderedDict(a=1), collections.defaultdict(int, a=1), collections.defaultdict(list, a=1)]
    values += [collections.Counter(a=1), collections.deque([1]), collections.deque([1], 3), Batch(1), Batch(True)]
    show = to_static(lambda value: repr(value))
    assert list(map(show, values * 2)) == list(map(repr, values * 2))


def test_a_set_that_changes_between_calls_is_seen():
    count, items = to_static(lambda items: len(items)), {1}
    assert count(items) == 1
    items.add(2)
    assert count(items) == 2


@pytest.mark.parametrize("make", [list, dict, set, lambda: Batch(1), lambda: np.ones(1), lambda: opsmith.ones([1])])
def test_one_object_passed_twice_is_not_two(make):
    are_one, a, b = to_static(lambda a, b: a is b), make(), make()
    assert [are_one(a, a), are_one(a, b), are_one(b, b), are_one(b, a)] == [True, False, True, False]


@pytest.mark.parametrize("make", [list, set, lambda: Batch(1), lambda: opsmith.ones([1]), lambda: np.ones(1)])
@pytest.mark.parametrize("order", [(0, 1, 0, 1), (1, 0, 1, 0)])
def test_an_argument_may_also_be_an_outer_object(make, order):
    known = make()
    is_known = to_static(lambda thing: thing is known)
    assert [is_known(known if pick else make()) for pick in order] == list(map(bool, order))


def test_an_object_is_a_key_by_its_identity():
    gains = {Plain(to_tensor(1.0)): gain for gain in (2, 3)}
    scale = to_static(lambda batch: batch.x * gains[batch])
    assert [scale(batch).item() for batch in gains] == [2, 3]


def test_a_write_through_an_argument_is_seen_through_its_other_name():
    state = Batch(to_tensor(1.0))

    @to_static
    def bump(given):
        given.scale += 1
        return state.x * state.scale

    assert [bump(state).item() for _ in range(3)] == [3, 4, 5]


def test_what_else_a_tensor_argument_has_is_seen():
    weight, other = opsmith.create_parameter([1], "float32"), to_tensor([1.0], stop_gradient=False)
    other.tag, rates = "other", {weight: 3}
    questions = [
        lambda x: (x.name, x.is_leaf),
        lambda x: getattr(x, "tag", None),
        lambda x: (isinstance(x, type(weight)), type(x)),
        lambda x: id(x) == id(weight),
        lambda x: (x in rates, rates.get(x)),
    ]
    for question in questions:
        tensors = [weight, other, other * 2] * 2
        assert list(map(to_static(question), tensors)) == list(map(question, tensors))


def scaled_if_array(image):
    return to_tensor(image).astype("float32") / 255 if isinstance(image, np.ndarray) else image


def changes_a_copy(a):
    b = a.copy()
    before = to_tensor(b)
    b[0] = 7
    b += 1
    return before, to_tensor(b), b


def meets_a_loop(a):
    total, x = 0, opsmith.ones([2], "int64")
    while x.sum() < 9:
        x = x + 1
        total = total + x * a[0, 1]
    return total


@pytest.mark.parametrize(
    "function",
    [
        *(scaled_if_array, changes_a_copy, meets_a_loop),
        lambda a: (a / 3, a.mean(), a.shape, a.dtype, type(a), len(a), a.size, hasattr(a, "numpy")),
        lambda a: (opsmith.is_tensor(a), opsmith.from_numpy(a) * 2),
        lambda a: to_tensor(np.asarray(a, "float32").T / a.max()),
        lambda a: (opsmith.ones([2]) * a[1, 0] / a.sum(), a + opsmith.ones([2], "uint8")),
        lambda a: [np.concatenate([a, a + 200]), *np.split(a, 2), np.sqrt(a), [row for row in a]],  # noqa: C416
        lambda a: opsmith.arange(20)[a.astype("int64")],
    ],
)
def test_an_array_is_an_array_and_shares_one_trace(function):
    traced, programs = to_static(function), set()
    for start in (1, 5, 9):
        array = np.arange(start, start + 4, dtype="uint8").reshape(2, 2)
        assert plain(traced(array)) == plain(function(array))
        programs.add(traced.main_program)
    assert len(programs) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda a: opsmith.ones([2]) * (2 if a[0] > 1 else 3),
        lambda a: opsmith.ones([int(a[0])]).sum() + len(a[a > 1]),
        lambda a: (a.tolist(), str(a), f"{a[0]:03}", {a[0]: 1}[a[0]], list(a.flat), [5, 6, 7][a[0]]),
        lambda a: opsmith.arange(6).reshape([1, 2, 3]).transpose(a).shape,
        lambda a: np.add(a, 1, out=np.zeros(3, "int64")),
        lambda a: a if to_tensor(a)[0] > 0 else -a,
        lambda a: (a * int(to_tensor(a)[0]), a[int(to_tensor(a)[0])]),
        eval("lambda a: a.tolist() if isinstance(a, np.ndarray) else None"),
    ],
)
def test_what_python_reads_from_an_array_is_never_stale(function):
    traced, array = to_static(function), np.array([0, 1, 2])
    for values in ([0, 1, 2], [2, 0, 1], [1, 2, 0], [0, 1, 2]):
        array[:] = values
        assert plain(traced(array)) == plain(function(array))


@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: x.astype("float32") * 2, lambda x: x.unsqueeze(0)[0]])
@pytest.mark.parametrize("spec", [None, [static.InputSpec([None, 3])]])
def test_an_array_where_only_a_tensor_makes_sense(prepare, spec):
    model, programs = nn.Linear(3, 2), set()

    def loss(x, labels):
        return F.cross_entropy(model(prepare(x)), labels)

    traced = to_static(loss, spec)
    for seed in range(3):
        random = np.random.default_rng(seed)
        x, labels = random.standard_normal((4, 3), "float32"), random.integers(0, 2, 4)
        assert traced(x, labels).item() == pytest.approx(loss(to_tensor(x), to_tensor(labels)).item())
        programs.add(traced.main_program)
    assert len(programs) == 1


def test_an_array_and_its_view_come_back_as_the_callers():
    both = to_static(lambda a: (a, a[1:]))
    for array in (np.zeros(2), np.ones(2)):
        same, view = both(array)
        view += 5
        assert same is array and array[1] == array[0] + 5


def test_a_write_through_from_numpy_reaches_the_array():
    array = np.ones(2)
    to_static(lambda a: opsmith.from_numpy(a).scale_(3))(array)
    assert array.tolist() == [3, 3]


def test_changing_an_array_argument_is_refused():
    def bump(a):
        a += 1

    array = np.zeros(2)
    with pytest.raises(jit.ConversionError, match=r"(?s)array cannot be changed.*a \+= 1"):
        to_static(bump)(array)
    assert array.tolist() == [0, 0]


def unnamed(method):
    return lambda self, x: method(self, x)


class Head(nn.Layer):
    temperature = 1.0

    def forward(self, x):
        return x / self.temperature


class DecoratedHead(Head):
    @to_static
    def forward(self, x):
        return x / self.temperature


def test_methods_of_one_name_have_their_own_traces():
    class Codec:
        encode, decode = to_static(unnamed(lambda self, x: x * 2)), to_static(unnamed(lambda self, x: x / 2))

    codec, x = Codec(), to_tensor(1.0)
    assert (codec.encode(x).item(), codec.decode(x).item()) == (2, 0.5)


@pytest.mark.parametrize("make", [DecoratedHead, lambda: to_static(Head()), lambda: to_static(DecoratedHead())])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_of_a_layer_runs_itself(make, duplicate):
    head, x = make(), to_tensor(1.0)
    head(x)
    twin = duplicate(head)
    twin.temperature = 4.0
    assert (twin(x).item(), head(x).item()) == (0.25, 1)


def test_an_argument_may_be_a_tensor_that_the_function_names():
    def run(wrap, order):
        weight, other = (to_tensor([value], stop_gradient=False) for value in (2.0, 3.0))
        accumulate = wrap(lambda w: (weight * 5 + w * w).sum().backward())
        differentiate = wrap(lambda w: opsmith.grad((weight * 5 + w * w).sum(), w)[0].item())
        clear = wrap(lambda w: (weight.clear_gradient(), w * 2)[1].item())
        found = []
        for w in [weight, other, weight, other, other, weight][order:]:
            accumulate(w)
            found += [differentiate(w), plain(weight.grad), plain(other.grad)]
        return [*found, clear(weight), accumulate(other), clear(other), plain(weight.grad), plain(other.grad)]

    for order in (0, 1):
        assert run(to_static, order) == run(lambda function: function, order)


def test_a_gradient_inside_passes_through_what_the_caller_computed():
    traced = to_static(lambda x, y: opsmith.grad((x * y).sum(), x)[0])
    x, z = (to_tensor([value], stop_gradient=False) for value in (2.0, 5.0))
    assert [traced(x, y).item() for y in (z * 3, x * 3, z, x)] == [15, 12, 5, 4]
    assert not traced._last.misses_a_path([x * 2, z * 3])


def test_plain_arguments_are_told_apart_by_kind_position_and_name():
    def function(a=1, b=1, c=1):
        return repr(a if not opsmith.is_tensor(a) else None), a * 2 + b * 3 + c * 5

    traced, x, y = to_static(function), to_tensor([1.0]), to_tensor([7.0])
    calls = [((value, x), {}) for value in (1, True, 1.0, 0.0, -0.0)] + [((x, 1), {}), ((x, x, y), {}), ((x, y, y), {})]
    calls += [((), {"b": x, "c": y}), ((), {"c": x, "b": y}), ((x,), {"b": 2}), ((x,), {"c": 2}), ((x,), {"c": x})]
    for args, kwargs in calls * 2:
        assert plain(traced(*args, **kwargs)) == plain(function(*args, **kwargs))


def test_a_dict_whose_keys_are_its_attributes():
    class Config(dict):
        __getattr__ = dict.__getitem__

    assert to_static(lambda config, x: x * config["scale"])(Config(scale=2), to_tensor([1.0])).item() == 2


def test_an_array_that_a_tensor_picks_is_an_array_in_a_function_with_effects():
    runs = to_tensor(0)

    @to_static
    def pick(a, b, x):
        runs.add_(1)
        return (a if x > 0 else b) / 2

    for x, want in ((1.0, 0.5), (-1.0, 1.5)):
        found = pick(np.array([1]), np.array([3]), to_tensor(x))
        assert (type(found), found.dtype, found.tolist()) == (np.ndarray, np.float64, [want])
    assert runs.item() == 2


def test_an_effect_is_not_repeated_when_a_picked_array_has_to_be_a_tensor():
    runs, a, index = to_tensor(0), np.array([-1.0, 2.0]), to_tensor([0, 1])
    assert to_static(lambda a, index: (a[index].abs(), runs.add_(1))[0])(a, index).tolist() == [1, 2]
    assert runs.item() == 1
    with pytest.raises(AttributeError, match="abs"):
        to_static(lambda a, index: (runs.add_(1), a[index].abs())[1])(a, index)
    assert runs.item() == 2


def test_a_gradient_inside_meets_the_hooks_of_an_argument():
    traced, x = to_static(lambda x: opsmith.grad((x * x).sum(), x)[0]), to_tensor([2.0], stop_gradient=False)
    for argument, want in ((x, 4), (x * 2, 8)):
        assert traced(argument).item() == want
        argument.register_hook(lambda grad: grad * 10)
        assert traced(argument).item() == want * 10


def test_numpy_values_that_a_tensor_decides_stay_numpys():
    table = np.array([1, 2], "int8")
    for function in (lambda x: table * int(x), lambda x: table[0] if x > 2 else table[1]):
        traced = to_static(function)
        for x in map(to_tensor, (3.0, 2.0, 3.0)):
            assert repr(traced(x)) == repr(function(x))
