"""What the text and wire forms both promise."""

import random
import struct
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import pytest

from cube_ir import limits
from cube_ir.builder import Builder
from cube_ir.diagnostics import CubeError
from cube_ir.files import load_module
from cube_ir.ir import TRUE, Artifact, Constant, Instruction, Kernel, Location, Module, Parameter, Region, Value
from cube_ir.rewrite import Rewriter
from cube_ir.text import parse_module, print_module
from cube_ir.types import BOOL, F32, F64, SCALARS
from cube_ir.verify import verify
from cube_ir.wire import encode

TEXT = (Path(__file__).parent / "every_feature.cube").read_text(encoding="utf-8")
ARTIFACT = Artifact(
    "größe", "cpu", {"object": bytes(range(256)), "runtime": b""}, '{\n "a": 1\n}', 1, "x86_64", "+avx2"
)
SAMPLE = replace(parse_module(TEXT), artifacts=(ARTIFACT,))


def as_text(module):
    return print_module(module).encode()


@pytest.fixture(params=[as_text, encode])
def write(request):
    return request.param


def contents(item, numbers):
    """Plain data that two modules share only if they are the same in every field."""
    if isinstance(item, Constant):
        return item.type, item.bits
    if isinstance(item, Value):
        return numbers.setdefault(item, len(numbers)), item.type, item.name
    if is_dataclass(item):
        return [contents(getattr(item, field.name), numbers) for field in fields(item)]
    if isinstance(item, dict):
        return contents(sorted(item.items()), numbers)
    if isinstance(item, list | tuple):
        return type(item), [contents(member, numbers) for member in item]
    return type(item), item


def assert_round_trip(module, write):
    data = write(module)
    again = load_module(data)
    assert contents(again, {}) == contents(module, {})
    assert write(again) == data


def module_of(*body, parameters=(), name="k"):
    return Module((Kernel(name, parameters, Region([], [*body]), (1, 1, 1)),))


def nested(depth):
    body = []
    for _ in range(depth):
        body = [Instruction("if", [TRUE], [], {}, [Region(), Region([], body)], None)]
    return module_of(*body)


def test_every_feature_round_trips(write):
    assert_round_trip(SAMPLE, write)


def test_constants_keep_their_bits(write):
    generator, build = random.Random(1), Builder()
    for type in SCALARS.values():
        top = 1 << type.bits - 1
        for bits in {0, 1, top, top - 1, 2 * top - 1, *(generator.getrandbits(type.bits) for _ in range(300))}:
            build("cast", Constant(type, bits), type=BOOL)
    for bits in 0x7F800001, 0x7FC00000, 0xFFC00000, 0x7F7FFFFF, 0x00800000, 0xFF800000:
        build("neg", Constant(F32, bits))
    build("neg", Constant(F64, struct.unpack("<Q", struct.pack("<d", 1e22))[0]))
    assert_round_trip(module_of(*build.current.body), write)


NAMES = ["", "0", "x", "x.1", "x ", "%x", '"', "\\", "名前", "😀", "a\r\nb", "\u2028", "yield", "else", "true", "²",
         "#", "\0"]  # fmt: skip


def test_any_name_round_trips(write):
    body = [
        Instruction("neg", [Constant(F32, 0)], [Value(F32, name)], {}, [], Location(name, 1, 0, 0, name, name))
        for name in NAMES * 2
    ]
    parameters = tuple(Parameter(name, Value(F32, hint)) for name, hint in zip(NAMES[1:], NAMES, strict=False))
    for name in NAMES[1:]:
        assert_round_trip(module_of(*body, parameters=parameters, name=name), write)


def test_a_file_name_that_is_not_unicode_is_escaped(write):
    module = module_of(Instruction("fence", [], [], {}, [], Location("caf\udce9.py", 1)))
    assert load_module(write(module)).kernels[0].body.body[0].location.file == "caf\\udce9.py"


def test_nesting_is_accepted_up_to_the_limit(write):
    deepest = load_module(write(nested(limits.REGION_DEPTH)))
    assert len([*deepest.kernels[0].body.walk()]) == limits.REGION_DEPTH
    with pytest.raises(CubeError, match="nested deeper than the limit of 1000"):
        load_module(write(nested(limits.REGION_DEPTH + 1)))


def test_a_long_chain_of_calls_is_refused(write):
    location = None
    for line in range(limits.CALL_CHAIN):
        location = Location("k.py", line, caller=location)
    assert_round_trip(module_of(Instruction("fence", [], [], {}, [], location)), write)
    module = module_of(Instruction("fence", [], [], {}, [], Location("k.py", 1, caller=location)))
    for refuse in verify, lambda module: load_module(write(module)):
        with pytest.raises(CubeError, match="chain of calls"):
            refuse(module)


@pytest.mark.parametrize(("limit", "message"), [("INSTRUCTIONS", "more instructions"), ("MODULE_BYTES", "larger")])
def test_size_limits(write, monkeypatch, limit, message):
    data = write(SAMPLE)
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(CubeError, match=message):
        load_module(data)


def test_every_truncation_is_refused(write):
    data = write(SAMPLE).removesuffix(b"\n")
    for length in range(len(data)):
        with pytest.raises(CubeError):
            load_module(data[:length])


def test_concatenated_modules_are_refused(write):
    with pytest.raises(CubeError, match="several modules|nothing after 'end'"):
        load_module(write(SAMPLE) * 2)


def mutate(data, generator):
    at, other = generator.randrange(len(data)), generator.randrange(len(data))
    match generator.randrange(5):
        case 0:
            return data[:at] + bytes([data[at] ^ 1 << generator.randrange(7)]) + data[at + 1 :]
        case 1:
            return data[:at] + bytes([generator.randrange(40)]) + data[at + 1 :]
        case 2:
            return data[:at] + data[at + generator.randrange(1, 9) :]
        case 3:
            return data[:at] + data[other : other + generator.randrange(1, 30)] + data[at:]
    words = data.split(b" ")
    words[generator.randrange(len(words))] = generator.choice(words)
    return b" ".join(words)


@pytest.mark.parametrize("artifacts", [(), (ARTIFACT,)], ids=["plain", "compiled"])
def test_mutations_give_an_error_or_a_sound_module(write, artifacts):
    generator, data, accepted = random.Random(2), write(replace(SAMPLE, artifacts=artifacts)), 0
    for _ in range(1500):
        try:
            module = load_module(mutate(data, generator))
        except CubeError as error:
            assert len(error.diagnostics) == 1
            assert 0 < len(str(error).encode()) < 2000
            continue
        accepted += 1
        assert module.artifacts in ((), artifacts)
        assert_round_trip(module, encode if write is as_text else as_text)
        verify(replace(module, kernels=tuple(Rewriter().run(kernel) for kernel in module.kernels)))
    assert accepted > 5
