"""Unsigned arithmetic in kernels, against the same functions run by NumPy."""

import numpy as np
import pytest

from opsmith.runtime import KernelCompileError, elementwise, interpret, kernel
from tests.cpu.harness import run

X = np.array([0, 1, 2, 7, 200, 255, 2**31 + 5, 2**53 + 1, 2**63 - 1])
GOLDEN, PRIME = np.uint64(0x9E3779B97F4A7C15), 1099511628211


def mix(word):
    return (word ^ word >> 30) * 0xBF58476D1CE4E5B9 + 1


def wide(x):
    h = np.uint64(x) * GOLDEN
    total = 0
    for i in range(3):
        total = total * PRIME + h + i
    total //= 3
    order = (h > x) + 2 * (h < -1) + 4 * (0 < h <= 2**63) + 8 * (np.uint64(x) + 1 == x)
    quotient, rest = divmod(h, 1000)
    return (
        h >> 60,
        h % 1000 + (h - 1) // 7 + quotient - rest,
        mix(h) >> 33 & (1 << 64) - 1,
        total,
        order,
        max(h, 5) - min(h, x, GOLDEN),
        (-h >> 1) ^ (~h >> 2) ^ (h << 64) ^ (h**3 >> 5) ^ h // np.uint64(0),
        int(h) % 1000 - 2000 + int(h >> 60),
    )


def narrow(x):
    byte, word = np.uint8(x & 255), np.uint32(x & 0xFFFFFFFF)
    return (
        (byte + 100) // 2,
        (byte - np.uint8(3)) > 250,
        (word * 0x9E3779B9) >> 16,
        (word << 20) % 1000003,
        -byte,
        ~word,
        word * np.int64(1 << 20),
        byte * np.uint16(300) + int(byte) * 200,
    )


def expected(function, x=X):
    with np.errstate(all="ignore"):
        return [[int(value) % 2**64 for value in function(item)] for item in x.tolist()]


def mapped(body):
    run(lambda ctx, x: ctx.map(body, x, out=x), X.copy())


def swept(function, x=X):
    outs = np.zeros((len(expected(function, x)[0]), len(x)), "int64")
    run(lambda ctx, x, *outs: ctx.map(elementwise(function), x, out=outs), x, *outs)
    return outs.T.view("uint64").tolist()


@pytest.mark.parametrize("function", [wide, narrow])
def test_a_body_agrees_with_numpy(function):
    assert swept(function) == expected(function)
    with interpret():
        assert swept(function) == expected(function)


@pytest.mark.parametrize("function", [wide, narrow])
def test_a_kernel_agrees_with_numpy(function):
    @kernel
    def rows(x, out):
        for i in range(len(x)):
            row = out[i]
            row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7] = function(x[i])
            row += x[:8] * 0 + 1

    out = np.zeros((len(X), 8), "int64")
    run(lambda ctx, x, out: ctx.launch(rows, x, out=out), X, out)
    assert (out - 1).view("uint64").tolist() == expected(function)


def test_a_uint8_element_stays_an_integer_beside_unsigned_numbers():
    def body(x):
        return (x + x) // 2, x - 300, np.uint8(x) + x

    x = np.array([3, 200], "uint8")
    assert swept(body, x) == expected(body, x)


def test_a_kernel_computes_with_uint8_elements_in_64_bits():
    def difference(a, b):
        return a - b

    @kernel
    def measures(x, out):
        total = 0
        for value in x:
            total += value
        out[:] = x * 0.5
        out[0], out[1] = difference(x[0], x[1]), total
        out[2] += out[x[0] - 1]

    out = np.zeros(3)
    run(lambda ctx, x, out: ctx.launch(measures, x, out=out), np.array([1, 200, 100], "uint8"), out)
    assert out.tolist() == [-199, 301, -149]


def test_a_signed_number_takes_the_type_of_an_unsigned_array():
    @kernel
    def hashes(x, step, out):
        narrow, wide = x.astype(np.uint32), x.astype(np.uint64)
        narrow ^= (narrow - step) >> 28
        results = narrow + (1 + wide) % 7
        for i in range(len(out)):
            out[i] = results[i]

    out, want = np.zeros_like(X), np.zeros_like(X)
    hashes(X, 1, want)
    run(lambda ctx, x, out: ctx.launch(hashes, x, 1, out=out), X, out)
    assert out.tolist() == want.tolist()
    with pytest.raises(OverflowError, match="uint32"):
        run(lambda ctx, x, out: ctx.launch(hashes, x, -1, out=out), X, out)


def test_an_integer_outside_the_unsigned_type_raises_as_in_numpy():
    body = elementwise(lambda x: np.uint8(1) + x)
    with pytest.raises(OverflowError, match="uint8"):
        mapped(body)


def test_a_uint64_that_would_become_a_float_is_refused():
    def either(x):
        h = x
        if x > 1:
            h = np.uint64(x) * GOLDEN
        return h % 7

    def returns_either(x):
        if x > 1:
            return np.uint64(x) * GOLDEN
        return x

    for body in (either, returns_either):
        with pytest.raises(KernelCompileError, match="uint64 on one path"):
            mapped(elementwise(body))
