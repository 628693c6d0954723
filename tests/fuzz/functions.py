"""Writes small Python functions with branches, loops, early returns, several results and singular points.

`f(x, y, k)` takes two vectors and three small integers that steer it, and uses the parameters `u` and `v`.
"""

import random

NAMES = ("a", "b", "c")
SINGULAR = ("{}.abs().sqrt()", "({0} * {0}).log()", "{} / {}", "{} / ({} * {}).abs().sum().sqrt()")
SMOOTH = ("{} + {}", "{} * {}", "{} - 0.5 * {}", "{}.tanh()", "{} * u", "{} + v", "{}.detach() * {}", "{}.detach()")
SHARING = ("{}", "{}", "{}[::-1]", "opsmith.stack([{}, {}]).unbind()[1]", "opsmith.ones_like({})")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.results = self.random.choice([1, 1, 2, 3])
        self.loops = 0

    def function(self):
        body = ["a, b, c = x, y, x * u", *self.block(0, in_loop=False), self.returning()]
        return "def f(x, y, k):\n" + "\n".join(indented(body)) + "\n"

    def block(self, depth, in_loop):
        return [
            line
            for _ in range(self.random.randint(*(1, 2) if depth else (2, 4)))
            for line in self.statement(depth, in_loop)
        ]

    def statement(self, depth, in_loop):
        kinds = ["assign"] * (4 + 2 * depth) + ["if", "else", "leave", "for", "while", "choose"] * (depth < 2)
        kind, name = self.random.choice(kinds), self.random.choice(NAMES)
        if kind == "assign":
            return [f"{name} = {self.expression()}"]
        if kind == "choose":
            return [f"{name} = {self.expression()} if {self.condition()} else {self.expression()}"]
        if kind == "leave":
            jumps = [self.returning(), *["break", "continue"] * in_loop]
            return [f"if {self.condition()}:", *indented([self.random.choice(jumps)])]
        if kind in ("if", "else"):
            lines = [f"if {self.condition()}:", *indented(self.block(depth + 1, in_loop))]
            return lines if kind == "if" else [*lines, "else:", *indented(self.block(depth + 1, in_loop))]
        self.loops += 1
        index, limit, body = f"i{self.loops}", f"k[{self.random.randrange(3)}]", self.block(depth + 1, in_loop=True)
        if kind == "for":
            return [f"for {index} in range({limit}):", *indented(body)]
        test = f"{index} < {limit} and {name}.abs().sum() > 1e-3"
        return [f"{index} = 0", f"while {test}:", *indented([f"{index} += 1", *body])]

    def expression(self):
        form = self.random.choice(self.random.choice([SINGULAR, SMOOTH, SMOOTH, SHARING]))
        return form.format(*self.random.choices(NAMES, k=3))

    def condition(self):
        steered = f"k[{self.random.randrange(3)}] > {self.random.randrange(2)}"
        return self.random.choice([steered, steered, f"{self.random.choice(NAMES)}.sum() > 0.3137"])

    def returning(self):
        return f"return [{', '.join(self.expression() for _ in range(self.results))}]"


def indented(lines):
    return ["    " + line for line in lines]
