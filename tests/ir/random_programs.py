"""Writes random functions as Python source, and compares what eager mode and programs make of them.

The first letter of a variable gives its type: m [n, 4], t [4, n], s [4, 4], v [4], z [], d of a length that depends on
data, and k an int64 counter. `c` copies in eager mode, so that no tensor saved for a gradient is overwritten there.
"""

import functools
import itertools
import random
import re

import numpy as np
from numpy.testing import assert_allclose

import opsmith
from opsmith import static

COMPUTED = """
m = tanh({m})|m = {m} * {m}|m = {m} + {m}|m = {m} - {v}|m = {m} * {z}|m = {m} * 0.5 + 1|m = {m}.clone()
m = relu({m} @ {s} + {v})|m = {m} @ {s} + {m}|m = relu({m} @ {s})|m = where({m} > 0.2, {m}, {v})|m = full_like({m}, 0.5)
m = {m}.astype('float64')|m = {m} + {m}.sum(0, keepdim=True)|m = {m} * {k}.astype('float64')|m = {m} * shape({m})[0]
s = tanh({s})|s = {s} * {s}|s = {s} + {v}|s = {t} @ {m} * 0.25|s = stack([{v}, {v}, {v}, {v}])|s = {s}.clone()
s = full([4, 4], 0.25, 'float64')|s = concat([{s}[:1], {s}[1:]])|t = {t} * {z}|s = {s}.reshape([16]).reshape([4, 4]) * 2
v = tanh({v})|v = {v} * {v}|v = {v} + {v}|v = {m}.mean(0)|v = {s}.sum(1)|v = full([4], 2, 'float64') * 0.25
z = {m}.mean()|z = {v}.sum()|z = tanh({d}.sum())|z = {z} * {z}|k = {k} + 1|k = full([], 1, 'int64')|z = {z} + {z}
v = {v} * {z}|d = positives({m})|d = tanh({d}) * {z}|d = concat([{d}, {v}])|d = positives({v})"""
VIEWS = """
t = {m}.T|m = {t}.T|s = {s}.T|v = {m}[0]|v = {m}[-1]|v = {s}[:, 1]|v = {s}[2]|m = {m}[:, ::-1]|z = {v}[1]|d = {d}[::2]
v = {s}.unbind(1)[3]|v = {s}.reshape([-1])[3:7]|m = {m}.reshape([-1, 2]).reshape([-1, 4])|v = {v}.reshape([4])
m = {m}.detach()|v = {v}.detach()|s = {s}.detach()|s = {s}.split(2)[1].expand([2, 2, 4]).reshape([4, 4])
t = {m}.T.reshape([-1]).reshape([4, -1])|v = {s}[{k} % 4]|s = {s}.reshape([2, 8]).reshape_([4, 4])
v = {v}.reshape(shape({v}))"""
READ_ONLY = "s = {v}.expand([4, 4])|m = {v}.expand_as({m})"
WRITES = """
{m}.add_({m})|{m}.multiply_({v})|{m}.tanh_()|{m}.scale_(0.5)|{s}.add_({s})|{s}.multiply_({s})|{v}.add_({v})|{v}.tanh_()
{m}[0] = {v}|{m}[:, 1] = {z}|{s}[1:] = {s}[:-1]|{s}[:, 2] = {v}|{v}[1:3] = 0.75|{s}[0] += {v}|{t}.multiply_({t})
{z}.add_({z})|{d}.scale_(0.5)|{k}.add_(full([], 1, 'int64'))|{s}[{k} % 4] = {v}|{v}.zero_()|{v}.subtract_({z})"""
FEEDS = {"m0": [-1, 4], "s0": [4, 4], "v0": [4], "z0": [], "m1": [-1, 4]}
DIFFERENTIATED = 4  # the first feeds; the last may be written
NAMES = {name: getattr(opsmith, name) for name in ("tanh", "where", "full", "full_like", "stack", "concat", "shape")}
NAMES |= {"relu": opsmith.nn.functional.relu, "no_grad": opsmith.no_grad, "positives": lambda x: x[x > 0.2]}
NAMES |= {"cond": static.nn.cond, "while_loop": static.nn.while_loop}
EAGER_GRAD = functools.partial(opsmith.grad, create_graph=True)


class Writer:
    def __init__(self, seed):
        self.random, self.numbers, self.lines = random.Random(seed), itertools.count(3), []
        self.read_only = set(list(FEEDS)[:DIFFERENTIATED])
        self.write_rate, self.region_rate = self.random.choice([0, 0.15, 0.3]), self.random.choice([0, 0.1, 0.2])

    def function(self, length):
        start = ["t0 = m0.T * 1", "s1 = s0 * 1", "v1 = v0 * 1", "z1 = z0 * 1", "m2 = m0 * 1", "d0 = positives(v0)"]
        start += ["k0 = full([], 0, 'int64')"]
        self.lines = [f"def f({', '.join(FEEDS)}):", *(f"    {line}" for line in start)]
        names = self.block([*FEEDS, *(line[:2] for line in start)], length, 1)
        results = ["m2", "s1", *names[-2:], *self.random.sample(names, self.random.choice([2, len(names)]))]
        return "\n".join([*self.lines, f"    return [{', '.join(results)}]"])

    def block(self, outer, length, depth):
        names, chance, earlier = list(outer), self.random.random, []
        for _ in range(length):
            if depth < 3 and chance() < self.region_rate:
                (self.branch if chance() < 0.5 else self.loop)(names, depth)
            elif chance() < self.write_rate:
                target, rest = self.choose(WRITES).split("}", 1)
                line = self.pick(names, target[1], writable=True) + self.fill(rest, names, "c({})")
                self.emit(depth, f"with no_grad(): {line}" if chance() < 0.1 else line)
            else:
                table = self.random.choices([COMPUTED, VIEWS, READ_ONLY], [12, 7, 1])[0]
                kind, text = self.choose(table).split(" = ")
                text = f"c({self.fill(text, names, 'c({})')})" if table is COMPUTED else self.fill(text, names, "{}")
                earlier.append((table, kind, text))
                table, kind, text = self.random.choice(earlier) if chance() < 0.15 else earlier[-1]
                shares = table is VIEWS and not self.read_only.isdisjoint(re.findall(r"\w+", text))
                line = f"{self.define(names, kind, table is READ_ONLY or shares or 'expand' in text)} = {text}"
                self.emit(depth, f"with no_grad(): {line}" if table is COMPUTED and chance() < 0.05 else line)
        return names

    def branch(self, names, depth):
        kinds, number, returned = self.random.choices("msvzd", k=2), next(self.numbers), []
        for side in ("yes", "no"):
            self.emit(depth, f"def {side}{number}():")
            inner = self.block(names, self.random.randrange(4), depth + 1)
            returned += [self.pick(inner, kind) for kind in kinds]
            self.emit(depth + 1, f"return {', '.join(returned[-2:])}")
        test = self.fill(self.choose("{z} > 0.1|{k} % 2 == 0|{v}.sum() < 0.3"), names, "{}")
        results = [self.define(names, kind, not self.read_only.isdisjoint(returned)) for kind in kinds]
        self.emit(depth, f"{', '.join(results)} = cond({test}, yes{number}, no{number})")

    def loop(self, names, depth):
        kinds, number, inner = self.random.choices("msvzd", k=2), next(self.numbers), list(names)
        initial = [self.pick(names, kind) for kind in kinds]
        read_only = not self.read_only.isdisjoint(initial)
        arguments = [self.define(inner, kind, read_only) for kind in kinds]
        self.emit(depth, f"def body{number}(i, {', '.join(arguments)}):")
        inner = self.block(inner, self.random.randrange(1, 6), depth + 1)
        following = [self.pick(inner, kind, writable=not read_only) for kind in kinds]
        self.emit(depth + 1, f"return i + 1, {', '.join(following)}")
        turns = self.choose("0|2|3|shape(m0)[0] - 1")
        results = ", ".join(self.define(names, kind, read_only) for kind in kinds)
        start = f"[{self.choose('0|0.5')}, {', '.join(initial)}]"
        self.emit(depth, f"_, {results} = while_loop(lambda i, *_: i < {turns}, body{number}, {start})")

    def choose(self, table):
        return self.random.choice(re.split(r"[|\n]", table.strip()))

    def pick(self, names, kind, writable=False):
        """Mostly a recent variable, so that chains form."""
        fitting = [name for name in names if name[0] == kind and not (writable and name in self.read_only)]
        return fitting[-1 - int(self.random.expovariate(0.7)) % len(fitting)]

    def fill(self, text, names, form):
        return re.sub(r"{(\w)}", lambda match: form.format(self.pick(names, match[1])), text)

    def define(self, names, kind, read_only):
        names.append(f"{kind}{next(self.numbers)}")
        if read_only:
            self.read_only.add(names[-1])
        return names[-1]

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)


def outcome(source, inputs, copy, differentiate):
    """The function's results, and the gradients of a mixture of them (also for two inner tensors), and second ones."""
    scope = NAMES | {"c": copy}
    exec(source, scope)
    wrt = inputs[:DIFFERENTIATED]
    for x in wrt if differentiate else ():
        x.stop_gradient = False
    results = scope["f"](*inputs)
    if not differentiate:
        return results
    loss = sum(opsmith.sin(x * 0.5 + index).sum() for index, x in enumerate(results + wrt) if x.dtype == "float64")
    grads = differentiate(loss, wrt + results[:2])
    has_regions = "cond(" in source or "while_loop(" in source  # those have no second order, so take the first again
    again = loss * loss if has_regions else sum(opsmith.sin(x).sum() for x in grads[:DIFFERENTIATED])
    return [*results, *grads, *differentiate(again * 0.01, wrt)]


def compare(source, seed, *, gradients):
    """Returns False if the program refuses a gradient through a write, as history.py describes."""
    program, generator = static.Program(), np.random.default_rng(seed)
    with static.program_guard(program, static.Program()):
        rows = [-1, 3][seed % 2]
        fed = [static.data(name, [rows if n < 0 else n for n in shape], "float64") for name, shape in FEEDS.items()]
        try:
            fetches = outcome(source, fed, lambda x: x, gradients and static.gradients)
        except NotImplementedError as error:
            assert "a gradient cannot pass through an in-place write" in str(error)
            return False
    program.verify()
    text, executors = str(program), {"off": static.Executor(optimize=False), "on": static.Executor()}
    for count in (3, 3, 3) if rows > 0 else (3, 1, 2, 3):
        feed = {name: generator.uniform(-1, 1, [count if n < 0 else n for n in s]) for name, s in FEEDS.items()}
        tensors = list(map(opsmith.to_tensor, feed.values()))
        wanted = [x.numpy() for x in outcome(source, tensors, opsmith.clone, gradients and EAGER_GRAD)]
        if any(not (np.abs(want) < 1e4).all() for want in wanted):
            continue  # rounding would decide
        for passes, executor in executors.items():
            for index, (got, want) in enumerate(zip(executor.run(program, feed, fetches), wanted, strict=True)):
                note = f"result {index} with passes {passes} and {count} rows, of\n{source}"
                assert_allclose(got, want, rtol=1e-6, atol=1e-7, err_msg=note, strict=True)
                got[...] = 7  # it belongs to the caller
    assert str(program) == text
    return True
