"""The functions that opsmith builds from syntax trees."""

import inspect

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.synthesis import assign, build_function, call, return_variables, variable


def double(x):
    return 2 * x


def square(x):
    return x * x


def calling(helper, argument="x", name="built"):
    body = [assign(["out"], call("helper", [variable(argument)])), return_variables(["out"])]
    return build_function(name, ["x", "y"], body, {"helper": helper})


def test_a_name_is_shown_but_stays_out_of_the_source():
    function = calling(square, name="<lambda>_grad")
    assert function(3, 5) == 9
    assert function.__name__ == "<lambda>_grad"
    assert "lambda" not in inspect.getsource(function)


def test_the_cache_key_follows_the_statements_and_what_they_call():
    assert fingerprint(calling(double)) == fingerprint(calling(double))
    assert len({fingerprint(f) for f in (calling(double), calling(square), calling(double, "y"))}) == 3
