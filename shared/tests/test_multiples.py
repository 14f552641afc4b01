import pytest

from cube_ir.text import parse_kernel
from cube_lower.multiples import Multiples


@pytest.mark.parametrize(
    ("expression", "multiple"),
    [
        ("add %k, 48:i64", 8),
        ("mul %k, 6:i64", 16),
        ("shl %n, 2:i64", 4),
        ("and %n, -32:i64", 32),
        ("sub %k, %n", 1),
        ("shr %k, 3:i64", 1),
        ("select %p, %k, 4:i64", 4),
        ("mul %n, 0:i64", 128),
    ],
)
def test_multiples(expression, multiple):
    kernel = parse_kernel(
        f"kernel k(%n: i64, %p: bool) {{ for 16:i64, %n, 24:i64 (%k: i64) {{ %r: i64 = {expression} }} }}"
    )
    assert Multiples(kernel).of([*kernel.body.walk()][-1].result) == multiple
