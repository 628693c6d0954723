import pytest

from opsmith.codegen.parsing.constants import evaluate
from opsmith.codegen.parsing.syntax import TextError
from opsmith.codegen.specs import AttrType


@pytest.mark.parametrize(
    ("type", "text", "value"),
    [
        ("float", "3", 3.0),
        ("float", ".25f", 0.25),
        ("float", "7.", 7.0),
        ("float", "-2.5e-3f", -0.0025),
        ("float", "1.0f/16", 0.0625),
        ("float", "FLT_MAX", 3.4028234663852886e38),
        ("double", "1e300", 1e300),
        ("int", "(3 << 4) - 1", 47),
        ("int", "1 << 2 + 1", 8),
        ("int", "10 - 3 - 2 * 2", 3),
        ("int", "-7 / 2", -3),
        ("int", "0x1F", 31),
        ("int", "-2147483648", -(2**31)),
        ("int64_t", "70L", 70),
        ("int64_t", "INT64_MAX", 2**63 - 1),
        ("bool", "false", False),
        ("str", '"None"', "None"),
        ("str", r'"a, \"b\" \\ {{ c }} \d"', 'a, "b" \\ {{ c }} \\d'),
        ("Scalar", "4", 4),
        ("Scalar", "4.0", 4.0),
        ("Scalar", "true", True),
        ("Scalar", '"2e-3"', 0.002),
        ("IntArray", "{}", ()),
        ("int[]", "{1, -2,}", (1, -2)),
        ("double[]", "{1, 0.5f}", (1.0, 0.5)),
        ("str[]", '{"a:1", "}"}', ("a:1", "}")),
        ("DataType", "DataType::BFLOAT16", "bfloat16"),
        ("DataType", "DataType::UNDEFINED", None),
        ("DataLayout", "DataLayout::NHWC", "NHWC"),
        ("Place", "CPUPlace()", "cpu"),
        ("Place", "{}", None),
    ],
)
def test_value(type, text, value):
    assert repr(evaluate(text, AttrType(type))) == repr(value)  # repr tells 4 from 4.0 and True from 1


@pytest.mark.parametrize(
    ("type", "text", "word"),
    [
        ("int", "1.5", "integer"),
        ("int", "true", "integer"),
        ("int", "2147483648", "32-bit"),
        ("int", "010", "octal"),
        ("int", "", "found nothing"),
        ("int", "1 2", "nothing more"),
        ("int", "2 ** 99", "integer"),
        ("int", "1 / 0", "zero"),
        ("int", "__import__('os')", "integer"),
        ("int64_t", "INT64_MAX + 1", "64-bit"),
        ("int64_t", "1 << 999999999", "0 to 63"),
        ("int64_t", "(1 << 63) << 63", "too large"),
        pytest.param("int64_t", "9" * 9000, "too large", id="digits"),
        pytest.param("int", "(" * 9000 + "1", "limit of 32", id="brackets"),
        pytest.param("int", "-" * 9000 + "1", "limit of 32", id="signs"),
        ("float", "1e39", "32-bit"),
        ("float", "1/3", "1.0/3"),
        ("float", "1.0 << 2", "shifts an integer"),
        ("double", "1e308 * 10", "too large"),
        ("bool", "1", "true or false"),
        ("str", "'a'", "double quotes"),
        ("Scalar", '"big"', "number"),
        ("int[]", "3", "braces"),
        ("int[]", "{1, 2.5}", "integer"),
        ("int[]", "{{1}}", "integer"),
        ("DataType", "float32", "DataType::FLOAT32"),
        ("Place", "cpu", "CPUPlace()"),
    ],
)
def test_refused(type, text, word):
    with pytest.raises(TextError) as caught:
        evaluate(text, AttrType(type))
    assert word in caught.value.message
