import numpy as np
from numpy.testing import assert_allclose

import opsmith
from opsmith.arraywise.contraction_order import contraction_order


def chain(*sizes):
    count = len(sizes) - 1
    return contraction_order([{at, at + 1} for at in range(count)], {0, count}, dict(enumerate(sizes)))


def test_a_chain_is_multiplied_in_the_textbook_order():
    assert chain(30, 35, 15, 5, 10, 20, 25) == ((0, (1, 2)), ((3, 4), 5))  # Cormen et al., section 15.2


def test_a_long_chain_starts_from_its_vector():
    tree = chain(*[50] * 12, 1)
    for at in range(11):
        assert at in tree
        tree = tree[1 - tree.index(at)]


def test_many_operands_give_the_same_sum():
    arrays = list(np.random.default_rng(0).normal(size=(9, 2, 2)))
    equation = "ab,cd,bc,ef,de,gh,fg,ia,hi"
    assert_allclose(opsmith.einsum(equation, *map(opsmith.to_tensor, arrays)).numpy(), np.einsum(equation, *arrays))
