"""Routing tokens in a mixture of experts."""

import numpy as np

from tests.conformance.kit import PROBABILITY, Domain, N, T, case, given, index, record

OPTIONS = {"dtypes": ("int64",), "sizes": (0, 1, 33)}
TOKENS, COUNTS = index(N, 2, low=-1, below=4, checked=False), Domain(0, 5)


def limit_by_capacity(expert_count, capacity):
    for at, count in enumerate(expert_count):
        expert_count[at] = min(count, capacity[at % len(capacity)])
        capacity[at % len(capacity)] -= expert_count[at]
    return expert_count


def prune_gate_by_capacity(gate_idx, expert_count):
    for at, expert in np.ndenumerate(gate_idx):
        if expert >= 0:
            expert_count[expert] -= 1
            gate_idx[at] = expert if expert_count[expert] >= 0 else -1
    return gate_idx


def random_routing(prob, topk_value, topk_idx):
    topk_idx[topk_value[:, 1] < prob / 2, 1] = -1
    return topk_idx


record(
    "number_count",
    lambda numbers, upper_range: np.array([(numbers == expert).sum() for expert in range(upper_range)]),
    case(TOKENS, 4),
    **OPTIONS,
)
record(
    "assign_pos",
    lambda x, cum_count: np.concatenate([np.flatnonzero(x == expert)[::-1] for expert in range(len(cum_count))]),
    case(given([[3, 0], [-1, 3], [1, 0]]), given([2, 3, 3, 5]), given([5])),
)
record("limit_by_capacity", limit_by_capacity, case(T(12, domain=COUNTS), T(4, domain=COUNTS), 3), **OPTIONS)
record("prune_gate_by_capacity", prune_gate_by_capacity, case(TOKENS, T(4, domain=Domain(0, 2)), 2, 2), **OPTIONS)
record(
    "random_routing",
    random_routing,
    case(T(N, domain=PROBABILITY), T(N, 2, domain=Domain(0, 0.5)), index(N, 2, below=4, checked=False)),
    dtypes=("float32",),
    sizes=(0, 33),
)
