"""Runs each pass on the cases in `cases/PASS.txt`.

A case is `== title {kernel fields}`, a body, and `--` followed by the expected body. Without that, the pass must
change nothing. To keep bodies short, a bare integer is an i64, and so is a value without a type unless a comparison
gives it. Dead code is ignored, and so is the order of a commutative op's operands.
"""

import re
from pathlib import Path

import pytest

from cube_ir import limits
from cube_ir.ir import Module
from cube_ir.text import canonical, parse_kernel
from cube_ir.verify import verify
from cube_lower.dead_code import remove_dead_code
from cube_opt.pipeline import PASSES, optimise

CASES = Path(__file__).parent / "cases"
PARAMETERS = "%x: global<i64> {rank=1}, %y: global<i64> {rank=1}, %f: global<f32> {rank=1}, %a: i64, %b: i64, %p: bool"


def kernel_of(body, fields):
    body = re.sub(r"(%\w+)( = (?:lt|le|eq|ne)\b)", r"\1: bool\2", body)
    body = re.sub(r"(%\w+)(?=(?:, %\w+(?:: \w+)?)*(?: = |\) \{))", r"\1: i64", body)
    body = re.sub(r"(?<= )(-?\d+)(?=[,;\n]| [({}])", r"\1:i64", body + "\n")
    body = re.sub(r"check_index [^;{}\n]*+(?!\{)", r'\g<0> {array="x", axis=0}', body)
    body = re.sub(r"check %\w+", r'\g<0> {kind="assertion", message=""}', body)
    body = re.sub(r"(unit_pos|cube_pos|cube_count|shape %\w+)(?! \{|\w)", r"\1 {axis=0}", body)
    return parse_kernel(f"kernel k({PARAMETERS}) {{{', '.join(['cube_dim=(64, 1, 1)', *fields])}}} {{\n{body}}}")


def cases():
    for file in sorted(CASES.glob("*.txt")):
        for case in re.split(r"^== ", file.read_text(), flags=re.MULTILINE)[1:]:
            head, _, bodies = case.partition("\n")
            before, changes, after = bodies.partition("\n--\n")
            title, fields = head.partition(" {")[0], re.findall(r"\{(.*)\}", head)
            yield pytest.param(file.stem, fields, before, after if changes else before, id=f"{file.stem}: {title}")


def comparable(kernel, name):
    text = canonical(kernel if name == "dead-code" else remove_dead_code(kernel))
    text = re.sub(
        r"= (add|mul|and|or|xor|min|max|eq|ne) (\S+), (\S+)", lambda m: f"= {m[1]} {sorted(m.groups()[1:])}", text
    )
    return text.partition("\n")[2]


@pytest.mark.parametrize(("name", "fields", "before", "after"), [*cases()])
def test_pass(name, fields, before, after):
    kernel = kernel_of(before, fields)
    untouched = canonical(kernel)
    module = optimise(Module((kernel,)), None if name == "default" else [name])
    verify(module)
    assert comparable(module.kernels[0], name) == comparable(kernel_of(after, fields), name)
    assert canonical(kernel) == untouched


def test_every_pass_has_cases():
    assert {file.stem for file in CASES.glob("*.txt")} == {*PASSES, "default"} - {"buffer-io"}


def test_buffer_io():
    kernel = kernel_of('%v = load %x, 0; %old = atomic %y, 0, %v {kind="add"}', [])
    (marked,) = optimise(Module((kernel,)), ["buffer-io"]).kernels
    assert [parameter.access for parameter in marked.parameters[:3]] == ["read", "read_write", "dead"]
    (marked,) = optimise(Module((kernel_of("%v = load %x, 0; store %y, 0, 1", []),))).kernels
    assert [parameter.access for parameter in marked.parameters[:2]] == ["dead", "write"]


def test_a_kernel_at_the_depth_limit_stays_valid():
    """A guard for the loop's checks would nest it one too deep."""
    around = limits.REGION_DEPTH - 1
    guards = "".join(
        f"%v{level} = load %y, {level}; %c{level} = lt %v{level}, 1; if %c{level} {{\n" for level in range(around)
    )
    kernel = kernel_of(guards + "for 0, %a, 1 (%k) { check_index %k, %b }" + "}" * around, [])
    verify(optimise(Module((kernel,))))
