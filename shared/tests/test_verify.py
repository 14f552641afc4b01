import re
from dataclasses import replace

import pytest

from cube_ir.diagnostics import CubeError
from cube_ir.ir import TRUE, Artifact, Module
from cube_ir.ops import OPS
from cube_ir.text import parse_kernel, parse_module
from cube_ir.verify import verify

PARAMETERS = """%i: i32, %f: f32, %x: global<f32> {rank=1}, %in: global<i32> {access="read"},
                %out: global<i32> {access="write"}, %unused: global<i32> {access="dead", rank=1}"""


def kernel(body):
    return f"kernel k({PARAMETERS}) {{ {body} }}"


def assert_refused(module, message):
    with pytest.raises(CubeError, match=re.escape(message)):
        verify(module)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frobnicate", "unknown op 'frobnicate'"),
        ("%r: i32 = add %i", "'add' has 2 operands, not 1"),
        ("add %i, %i", "'add' has 1 result, not 0"),
        ("%r: i32 = add %i, %f", "operand 2 of 'add' must be i32, not f32"),
        ("%r: i64 = add %i, %i", "result 1 of 'add' must be i32, not i64"),
        ("%r: bool = add true, true", "must be an integer or a float with arithmetic, not bool"),
        ("%r: e4m3 = neg 0x0:e4m3", "not e4m3"),
        ("%r: i32 = lt %i, %i", "must be bool, not i32"),
        ("%r: f32 = load %f, %i", "must be a buffer"),
        ("%r: f32 = load %x, 0:u32", "must be i32 or i64"),
        ("%r: global<f32> = select true, %x, %x", "must be any scalar"),
        ("%r: i64 = bitcast %f", "one size"),
        ("%r: bool = bitcast true", "other than bool"),
        ("%r: i8 = dp4a 0:i8, 0:i8, 0:i8", "needs i32 or u32"),
        ("%r: i64 = unit_pos", "needs the attribute 'axis'"),
        ("%r: i64 = unit_pos {axis=3}", "must be one of 0, 1, 2"),
        ("%r: i64 = unit_pos {axis=true}", "must be of type int"),
        ("fence {axis=0}", "has no attribute 'axis'"),
        ('check_index %i, %i {array="x", axis=9999999999999999999}', "fit in 64 bits"),
        ("fence {}", "has 0 regions, not 1"),
        ('print %i {pieces=("a")}', "needs 2 strings"),
        ("print {pieces=(1)}", "needs 1 strings"),
        ('print %i {pieces=("a", 1)}', "only integers or only strings"),
        ("%r: i32 = if true { yield %i }", "yields must be (i32), not ()"),
        ("%r: global<f32> = if true { yield %x } else { yield %x }", "must be a scalar"),
        ("if true (%a: i32) {}", "the arguments of a region of 'if' must be ()"),
        ("for %i, %i {}", "at least 3 operands"),
        ("for %i, %i, %i (%k: i64) {}", "must be (i32), not (i64)"),
        ("for %i, %i, 0:i32 (%k: i32) {}", "must not be 0"),
        ("%r: f32 = loop %i (%a: f32) { yield %a }", "starting values of 'loop' must be (f32)"),
        ("%r: f32 = loop %f (%a: f32) { break_if true; yield %a }", "values of 'break_if' must be (f32)"),
        ("break_if true", "directly in a loop"),
        ("loop { if true { break_if true } }", "directly in a loop"),
        ("yield %i", "yields nothing"),
        ("if true { %m: local<i8> = local {count=1} }", "top level"),
        ("%m: global<i8> = shared {count=1}", "must be a shared buffer"),
        ("%m: local<i8> = local {count=-1}", "negative"),
        ("%m: local<i8> = local {count=1, align=3}", "power of two"),
        ("%m: local<f32> = local {count=131072}; %n: local<i8> = local {count=1}", "524289 bytes of local memory"),
        ("%m: shared<i8> = shared {count=1, offset=16777216}", "past the limit"),
        ("%m: shared<f32> = shared {count=1, offset=2}", "misaligned"),
        ("%m: shared<i8> = shared {count=1, offset=0}; %n: shared<i8> = shared {count=1}", "or none has"),
        ("%m: local<i8> = local {count=1}; %n: i64 = shape %m {axis=0}", "needs an array parameter"),
        ("%n: i64 = stride %x {axis=1}", "no axis 1"),
        ("%n: i64 = shape %x {axis=-1}", "no axis -1"),
        ("%m: local<i32> = local {count=1}; %r: i32 = atomic_load %m, %i", "not local"),
        ('%r: f32 = atomic %x, %i, %f {kind="xor"}', "no atomic 'xor' on f32"),
        ('%r: f16 = atomic %x, %i, 0x0:f16 {kind="max"}', "no atomic 'max' on f16"),
        ("store %in, %i, %i", "may not write 'in'"),
        ("%r: i32 = load %out, %i", "may not read 'out'"),
        ('%r: i32 = atomic %out, %i, %i {kind="add"}', "may not read 'out'"),
        ("%r: i32 = load %unused, %i", "whose access is 'dead'"),
        ("%r: u64 = plane_ballot true", "plane_dim"),
    ],
)
def test_bad_instructions(body, message):
    assert_refused(parse_module(kernel(body)), message)


@pytest.mark.parametrize(
    "body",
    [
        "%n: i64 = shape %unused {axis=0}",
        "%r: u8 = load %x, %i",
        "atomic_store %out, %i, %i; %r: i32 = atomic_load %in, %i",
        "loop {}",
        "for %i, %i, %i (%k: i32) { break_if true }",
        "%m: shared<i8> = shared {count=16777216, offset=0}; %n: shared<i8> = shared {count=16777216, offset=0}",
    ],
)
def test_good_instructions(body):
    assert parse_kernel(kernel(body)).body.body


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("end", "no kernel"),
        ("kernel k() {}; kernel k() {}", "two kernels are named 'k'"),
        ('kernel ""() {}', "needs a name"),
        ("kernel k() {cube_dim=(33, 32, 1)} {}", "1056 units is past the limit of 1024"),
        ("kernel k() {cube_dim=(0, 1, 1)} {}", "three positive"),
        ('kernel k() {cluster_dim=("a", 1, 1)} {}', "three positive"),
        ("kernel k() {cluster_dim=(3, 3, 2)} {}", "18 cubes is past the limit of 16"),
        ("kernel k(%a: global<u8> {record=(4, ())}) {}", "a size and fields"),
        ("kernel k(%a: global<u8> {rank=1, one_vector=true}) {}", "at least 2 lanes"),
        ("kernel k() {plane_dim=16} {}", "plane_dim must be"),
        ("kernel k() {address_width=16} {}", "address_width must be"),
        ("kernel k(%0: i32) {}", "a name of its own"),
        ("kernel k(%a: i32, %a.1: i32) {}", "a name of its own"),
        ("kernel k(%a: i32 {rank=1}) {}", "is a scalar"),
        ("kernel k(%a: i32 {default=1:i64}) {}", "no constant of its own scalar type"),
        ("kernel k(%a: i32, %b: i32 {default=%a}) {}", "no constant of its own scalar type"),
        ("kernel k(%a: global<i32> {default=1:i32}) {}", "no constant of its own scalar type"),
        ("kernel k(%a: shared<i32>) {}", "global buffer"),
        ("kernel k(%a: global<i32> {rank=17}) {}", "the limit is 16"),
        ('kernel k(%a: global<i32> {access="all"}) {}', "unknown access"),
        ("kernel k(%a: global<i32> {alignment=12}) {}", "power of two"),
        ("kernel k(%a: global<i32> {lanes=2}) {}", "2 lanes at rank 0"),
        ("kernel k(%a: global<i32> {record=(4, ())}) {}", "must be a global<u8>"),
        ('kernel k(%a: global<u8> {record=(4, (("x", "f32", 1)))}) {}', "outside its record"),
        ('location @0 = "k.py":-1; kernel k() @0 {}', "out of range"),
    ],
)
def test_bad_kernels(text, message):
    assert_refused(parse_module(text), message)


def test_a_value_is_defined_once_and_before_its_uses():
    good = parse_kernel(kernel("if true { %a: i32 = neg %i } else { %b: i32 = neg %i }; %c: i32 = neg %i"))
    branch, a, b, c = good.body.walk()
    for user, value in (b, a.result), (c, a.result), (a, c.result), (c, c.result):
        before, user.operands = user.operands, [value]
        assert_refused(Module((good,)), "used where its definition does not reach")
        user.operands = before
    c.results = a.results
    assert_refused(Module((good,)), "the value 'a' is defined twice")
    c.op, c.operands, c.results = "not", [TRUE], [TRUE]
    assert_refused(Module((good,)), "a constant cannot be a result")


def test_private_ops_are_refused(monkeypatch):
    monkeypatch.setitem(OPS, "inner", OPS["fence"]._replace(name="inner", private=True))
    assert_refused(parse_module(kernel("inner")), "private")


def test_an_artifact_needs_its_kernel():
    assert_refused(replace(parse_module(kernel("")), artifacts=(Artifact("other", "cpu", {}, "", 1),)), "'other'")


def test_the_message_shows_the_source_and_the_instruction():
    text = 'location @0 = "k.py":7 {column=4, end_column=9, text="y = i + f"}\n' + kernel("%y: i32 = add %i, %f @0")
    with pytest.raises(CubeError) as raised:
        parse_kernel(text)
    assert str(raised.value).splitlines()[1:] == [
        "  --> k.py:7:5",
        "     7 | y = i + f",
        "       |     ^^^^^",
        "  note: in kernel 'k', at: %y: i32 = add %i, %f",
    ]
