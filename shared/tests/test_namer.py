import ast
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cube_lower.namer import Namer, string_literal

# The deadline and the health checks go by the clock, so a busy machine would fail them.
seeded = settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("hint", "name"),
    [
        ("total", "total"), ("N", "N"), ("int", "int_"), ("class", "class_"), ("threadIdx", "threadIdx_"),
        ("kernel", "kernel_"), ("float4", "float4_"), ("size_t", "size_t_"), ("EOF", "EOF_"), ("_Bool", "Bool"),
        ("__shared__", "shared"), ("a__b", "a_b"), ("box.low", "box_low"), ("@extent.x", "extent_x"), ("α", "u03b1"),
        ("", "v"), ("0", "v0"), ("x); exit(1", "x_exit_1"),
    ],
)  # fmt: skip
def test_names(hint, name):
    assert Namer().name(hint) == name


def test_collisions_are_numbered():
    namer = Namer(taken=["info"])
    assert [*map(namer.name, ["x", "x_2", "x", "info", "int", "int"])] == ["x", "x_2", "x_3", "info_2", "int_", "int_2"]


@seeded
@given(st.lists(st.text("a_2.αA", max_size=3)))
def test_any_hints_give_distinct_legal_names(hints):
    names = [*map(Namer().name, hints)]
    assert len(set(names)) == len(hints)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and "__" not in name for name in names)


@seeded
@given(st.text())
def test_literals_hold_the_same_bytes(text):
    literal = string_literal(text)
    assert literal.isascii() and literal.isprintable() and "??" not in literal
    # Python reads C's escapes, but for `\?`.
    python = re.sub(r"\\(.)", lambda match: "?" if match[1] == "?" else match[0], literal)
    assert ast.literal_eval(f"b{python}") == text.encode()
