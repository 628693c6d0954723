"""The records and the specs name the same ops."""

import collections

import pytest

from tests.conformance.catalog import PROBLEMS, SUBJECTS, entries, for_each_op

TESTS = {"values", "sizes", "strides", "aliasing", "inplace", "bounds", "gradient", "second_order", "program"}


@pytest.mark.parametrize("family", PROBLEMS, ids=[f"{family}-" for family in PROBLEMS])
def test_records_load(family):
    assert PROBLEMS[family] is None, PROBLEMS[family]


def test_every_forward_op_has_one_record():
    counts = collections.Counter(subject.name for subject in SUBJECTS)
    names = [entry["op"] for entry in entries() if "op" in entry]
    assert {name: counts[name] for name in names if counts[name] != 1} == {}


@for_each_op()
def test_declarations(subject):
    assert subject.record.skip.keys() <= TESTS
    has_gradient = subject.has_gradient or subject.op.name == "pylayer"  # each call of that states its own
    assert has_gradient != ("ForwardOnlyTrait" in subject.op.traits), "it needs `backward` or ForwardOnlyTrait"
