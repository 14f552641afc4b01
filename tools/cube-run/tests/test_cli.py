"""The `cube-run` command and its data streams, on the sim device."""

import contextlib
import io
import os
import random
import sys
from pathlib import Path

import ml_dtypes
import msgpack
import numpy as np
import pytest

from cube_ir.diagnostics import CubeError
from cube_ir.ir import Field, Record
from cube_ir.types import BF16, F32, I64, U8
from cube_run import cli, data
from cube_run.arrays.view import ELEMENTS
from cube_run.typed_arrays import TypedArray, read_npy, zeros

MODULE = """
kernel axpy(%a: f32, %x: global<f32> {rank=2}, %y: global<f32> {rank=1}) {cube_dim=(6, 1, 1)} {
  %u: i64 = unit_pos {axis=0}; %n: i64 = shape %y {axis=0}
  check_index %u, %n {array="y", axis=0}
  %v: f32 = load %x, %u; %w: f32 = load %y, %u; %r: f32 = fma %a, %v, %w
  store %y, %u, %r
}
kernel halve(%h: global<bf16> {rank=1}, %z: global<u8> {rank=1, record=(8, (("real", "f32", 0), ("imag", "f32", 4)))}) {
  %v: bf16 = load %h, 0:i64; %f: f32 = cast %v; %r: f32 = mul %f, 0.5:f32; %w: bf16 = cast %r
  store %h, 0:i64, %w; store %z, 1:i64, %r
  print %r {pieces=("half is ", "\\n")}
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
AXPY = "k.ir --kernel axpy --cubes 1 --arg a=2"


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.ir").write_text(MODULE)
    np.save("x.npy", X)

    def run(line, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            cli.tool.run(cli.command, ["--device", "sim", *line.split()])
        out, errors = capsysbinary.readouterr()
        assert exit.value.code == status, errors
        assert b"internal error" not in errors
        return out, errors.decode()

    return run


def test_each_row_of_a_file_may_be_a_vector(run):
    Path("k.ir").write_text("kernel k(%p: global<f32> {rank=1, lanes=3}) { store %p, 4:i64, 9.0:f32 }")
    run("k.ir --cubes 1 --arg p=x.npy --save p=out.npy")
    assert np.load("out.npy").tolist() == [[0, 1, 2], [3, 9, 5]]
    assert "rank 1" in run("k.ir --cubes 1 --arg p=zeros:3x2", status=1)[1]


def test_the_summary_shows_only_what_was_written(run):
    assert run(f"{AXPY} --arg x=x.npy --arg y=zeros:6")[0] == b"y: f32[6] = [ 0.,  2.,  4.,  6.,  8., 10.]\n"
    assert len(run(f"{AXPY} --arg x=x.npy --arg y=zeros:100000")[0]) < 100


@pytest.mark.parametrize("saved", [X, np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))])
def test_any_layout_of_a_file_gives_the_same_result(run, saved):
    np.save("x.npy", saved)
    np.save("y.npy", np.ones(6, np.float32))
    assert run(f"{AXPY} --arg x=x.npy --arg y=y.npy --save y=out.npy")[0] == b""
    assert np.load("out.npy").tolist() == [1, 3, 5, 7, 9, 11]
    assert np.load("y.npy").tolist() == [1] * 6


@pytest.mark.parametrize("type", ["e5m2", "e4m3", "bf16"])
def test_files_of_small_floats_are_read_as_numpy_saves_them(run, type):
    dtype = {"e5m2": ml_dtypes.float8_e5m2, "e4m3": ml_dtypes.float8_e4m3fn, "bf16": ml_dtypes.bfloat16}[type]
    Path("k.ir").write_text(f"kernel k(%h: global<{type}> {{rank=1}}) {{}}")
    np.save("h.npy", np.array([1.5, -2], dtype))
    run("k.ir --cubes 1 --arg h=h.npy --save h=again.npy")
    run("k.ir --cubes 1 --arg h=again.npy --save h=out.npy")
    assert np.load("out.npy").view(dtype).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("text", "shown"), [("0x10", "16.0"), ("-0", "-0.0"), ("-Inf", "-inf"), ("1e999", "too large"), ("2,5", "a number")]
)
def test_a_float_argument(run, text, shown):
    Path("k.ir").write_text('kernel k(%a: f64) { print %a {pieces=("", "")} }')
    out, errors = run(f"k.ir --cubes 1 --arg a={text}", status={"1e999": 1, "2,5": 2}.get(text, 0))
    assert out.decode() == shown or shown in errors


def test_bench_leaves_the_results_of_one_launch(run):
    out, _ = run(f"{AXPY} --arg x=x.npy --arg y=zeros:6 --save y=out.npy --bench")
    assert out.startswith(b"axpy on sim: median ") and b"quartiles" in out
    assert np.load("out.npy").tolist() == [0, 2, 4, 6, 8, 10]


def test_launches_chain_through_data(run):
    stream, _ = run(f"{AXPY} --arg x=x.npy --arg y=zeros:6 --emit data")
    out, _ = run(f"{AXPY} --data - --arg x=@x --arg y=@y", stream)
    assert out == b"y: f32[6] = [ 0.,  4.,  8., 12., 16., 20.]\n"
    assert "its arrays are: x, y" in run(f"{AXPY} --data - --arg x=@x --arg y=@out", stream, status=1)[1]
    assert "missing for y" in run(f"{AXPY} --data - --arg x=@x", stream, status=2)[1]


def test_a_default_stands_in_for_a_missing_argument_and_is_listed(run):
    Path("k.ir").write_text("""
    kernel k(%n: i8, %a: f32 {default=0.1:f32}, %h: f16 {default=-1.5:f16}, %on: bool {default=false}) {
      print %n, %a, %h, %on {pieces=("", " ", " ", " ", "")}
    }""")
    assert run("k.ir --cubes 1 --arg n=3")[0] == b"3 0.1 -1.5 False"
    assert run("k.ir --cubes 1 --arg n=3 --arg a=0 --arg on=true")[0] == b"3 0.0 -1.5 True"
    takes = "missing for n: kernel 'k' takes n: i8; a: f32 = 0.1; h: f16 = -1.5; on: bool = False"
    assert takes in run("k.ir --cubes 1", status=2)[1]


def test_small_floats_and_complex_numbers_chain_and_prints_stay_out_of_the_stream(run):
    np.save("h.npy", np.array([3], ml_dtypes.bfloat16))
    stream, printed = run("k.ir --kernel halve --cubes 1 --arg h=h.npy --arg z=zeros:1 --emit data")
    assert printed == "half is 1.5\n"
    again = "k.ir --kernel halve --cubes 1 --data - --arg h=@h --arg z=@z"
    assert run(again, stream)[0] == b"half is 0.75\nh: bf16[1] = [0.75]\nz: c64[1] = [0.+0.75j]\n"
    run(f"{again} --save h=h2.npy --save z=z.npy", stream)
    assert np.load("h2.npy").view(ml_dtypes.bfloat16).tolist() == [0.75]
    assert np.load("z.npy").tolist() == [0.75j]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--arg x=double.npy --arg y=zeros:6", 1, "'x' must hold f32, not f64"),
        ("--arg x=half.npy --arg y=zeros:6", 1, "'x' must hold f32, but half.npy has 16-bit elements"),
        ("--arg x=zeros:6 --arg y=zeros:6", 1, "'x' must have rank 2"),
        ("--arg x=pickle.npy --arg y=zeros:6", 1, "pickle.npy is not a .npy file of numbers"),
        ("--arg x=cut.npy --arg y=zeros:6", 1, "cut.npy is not a .npy file"),
        ("--arg x=k.ir --arg y=zeros:6", 1, "k.ir is not a .npy file"),
        ("--arg x=none.npy --arg y=zeros:6", 1, "cannot read none.npy"),
        ("--arg x=x.npy --arg y=zeros:5", 1, "index 5 is out of bounds"),
        ("--arg x=x.npy --arg y=zeros:999999999x999999999x9", 1, "too large"),
        ("--arg x=x.npy --arg y=zeros:6 --save x=no/x.npy", 1, "cannot write no/x.npy"),
        ("--arg x=x.npy --arg y=zeros:6 --data empty", 1, "empty"),
        ("--arg x=x.npy --arg y=zeros:6,6", 2, "zeros:64x64"),
        ("--arg x=x.npy --arg y=6", 2, "takes an array"),
        ("--arg x=x.npy --arg y=@y", 2, "needs --data"),
        ("--arg x=x.npy", 2, "a: f32; x: f32[:, :]; y: f32[:]"),
        ("--arg x=x.npy --arg y=zeros:6 --arg q=1", 2, "no parameter 'q'"),
        ("--arg x=x.npy --arg y=zeros:6 --arg a=1", 2, "'a' twice"),
        ("--arg x=x.npy --arg y=zeros:6 --save a=a.npy", 2, "arrays are: x, y"),
        ("--arg x=x.npy --arg y=zeros:6 --save x=./x.npy", 2, "inputs are never changed"),
        ("--arg x=x.npy --arg y=zeros:6 --save x=out.npy", 2, "two outputs"),
        ("--arg x=x.npy --arg y=zeros:6 --cubes -1", 2, "'cubes' must be from 0"),
        ("--arg x=x.npy --arg y=zeros:6 --device tpu", 2, "--device takes"),
    ],
)
def test_a_refusal_names_its_cause_and_damages_nothing(run, tmp_path, arguments, status, message):
    np.save("double.npy", X.astype(np.float64))
    np.save("half.npy", X.astype(ml_dtypes.bfloat16))
    np.save("pickle.npy", X.astype(object))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "empty").touch()
    (tmp_path / "out.npy").write_text("old")
    before = {name: (tmp_path / name).read_bytes() for name in os.listdir()}
    assert message in run(f"{AXPY} --save y=out.npy {arguments}", status=status)[1]
    assert {name: (tmp_path / name).read_bytes() for name in os.listdir()} == before


def encoded(arrays):
    data.write_stream(stream := io.BytesIO(), arrays)
    return stream.getvalue()


def samples():
    record = Record(16, (Field("key", I64, 0), Field("box.low", BF16, 8), Field("tag", U8, 12)))
    arrays = {
        "records": zeros(record, (2,)),
        "complex": zeros(ELEMENTS["complex128"], (1, 2)),
        "empty": zeros(F32, (0, 3)),
        "single": zeros(BF16, ()),
    }
    for array in arrays.values():
        array.values.reshape(-1).view(np.uint8)[:] = np.arange(array.values.nbytes)
    return arrays


def test_a_stream_keeps_types_shapes_and_bytes(monkeypatch):
    monkeypatch.setattr(data, "_PIECE_BYTES", 7)
    arrays = samples()
    read = data.read_stream(io.BytesIO(encoded(arrays)), "test")
    assert [*read] == [*arrays]
    for name, (element, values) in arrays.items():
        assert (read[name].element, read[name].values.shape) == (element, values.shape)
        assert read[name].values.tobytes() == values.tobytes()


def test_the_stream_is_as_documented():
    stream = encoded({"v": TypedArray(F32, np.float32([1.0]))})
    assert [*msgpack.Unpacker(io.BytesIO(stream))] == [
        {"format": "cube-data", "version": 1},
        {"name": "v", "type": "f32", "shape": [1]},
        b"\x00\x00\x80\x3f",
        {"end": 1},
    ]
    with pytest.raises(CubeError, match="version 2, but this cube-run reads 1"):
        data.read_stream(io.BytesIO(stream.replace(b"version\x01", b"version\x02")), "test")
    with pytest.raises(CubeError, match="more follows"):
        data.read_stream(io.BytesIO(stream * 2), "test")


def test_every_truncation_is_noticed():
    stream = encoded(samples())
    for length in range(len(stream)):
        with pytest.raises(CubeError, match=r"truncated|empty"):
            data.read_stream(io.BytesIO(stream[:length]), "test")


def test_damage_gives_arrays_or_one_clear_error():
    stream, generator, refused = encoded(samples()), random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(stream)
        damaged[generator.randrange(len(stream))] = generator.randrange(256)
        try:
            data.read_stream(io.BytesIO(damaged), "test")
        except CubeError:
            refused += 1
    assert refused > 1000


ODD = [None, True, -1, 0, 1, 2**31, 2**63, 1.5, "", "f32", "bool", "e2m1", b"", [], {}, [0, 2**62, 2**62], [1] * 70]


def with_an_odd_part(item, generator):
    if not isinstance(item, list | dict) or not item or generator.random() < 0.1:
        return generator.choice(ODD)
    key = generator.choice([*item] if isinstance(item, dict) else range(len(item)))
    item[key] = with_an_odd_part(item[key], generator)
    return item


def test_well_formed_msgpack_with_odd_contents_gives_usable_arrays_or_one_clear_error():
    stream, generator, accepted = encoded(samples()), random.Random(0), 0
    for _ in range(3000):
        items = [*msgpack.Unpacker(io.BytesIO(stream))]
        place = generator.randrange(len(items))
        items[place] = with_an_odd_part(items[place], generator)
        with contextlib.suppress(CubeError):
            arrays = data.read_stream(io.BytesIO(b"".join(map(msgpack.packb, items))), "test")
            assert all(array.copy().summary() for array in arrays.values())
            accepted += 1
    assert 10 < accepted < 1000


@pytest.mark.filterwarnings("ignore")  # NumPy's, of outdated names for types
def test_a_damaged_npy_file_gives_an_array_or_one_clear_error(run):
    generator, intact = random.Random(0), Path("x.npy").read_bytes()
    pieces = [b"", b"(", b"[", b"{", b"'", b"-", b"0", b"9" * 12, b"O", b"U", b"V", b"S0", b",", b":", b"\n  ", b"\xff"]
    accepted = 0
    for _ in range(1500):
        at, piece = generator.randrange(72), generator.choice(pieces)
        Path("x.npy").write_bytes(intact[:at] + piece + intact[at + max(len(piece), 1) :])
        try:
            accepted += bool(read_npy("x.npy", "x", F32).copy().summary())
        except (CubeError, TypeError) as error:
            assert "x.npy" in str(error) or "argument 'x'" in str(error)
    assert 10 < accepted < 1000
