import subprocess
import sys

import pytest

from cube import cli
from cube_ir.files import load_module
from cube_ir.ir import constant
from cube_ir.text import canonical
from cube_ir.types import F32

SOURCE = """import enum
from typing import NamedTuple, TypeVar
import cube
from cube import Array, Const, f32
print("loading")
T = TypeVar("T")
class Mode(enum.Enum):
    FAST = 1
class Span(NamedTuple):
    low: f32
    high: int

@cube.kernel
def fill(x: Array[f32], span: Span, size: Const[int] = 4):
    x[size] = span.low  # é

@cube.kernel
def generic(x: Array[T], y, mode: Mode, label: Const[str]):
    print(mode, label)
    x[0] = y

if __name__ == "__main__":
    raise SystemExit("this is for Python")
"""
GENERIC = ["--kernel", "generic", "--type", "T=f16", "--type", "y=f32", "--const", "mode=FAST", "--const", "label=hi"]


@pytest.fixture
def run(tmp_path, capfdbinary, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*arguments, source=SOURCE, file="kernels.py"):
        (tmp_path / "kernels.py").write_bytes(source if isinstance(source, bytes) else source.encode())
        with pytest.raises(SystemExit) as exit:
            cli.tool.run(cli.command, [file, "--cube-dim", "8,2", *arguments])
        output, errors = capfdbinary.readouterr()
        return exit.value.code, load_module(output) if output else None, errors.decode()

    return run


def test_defaults(run):
    status, module, errors = run("--kernel", "fill")
    (kernel,) = module.kernels
    assert (status, errors, module.stages[0].name) == (0, "loading\n", "cube-frontend")
    assert [parameter.name for parameter in kernel.parameters] == ["x", "span.low", "span.high"]
    assert (kernel.cube_dim, kernel.address_width, kernel.no_overlap) == ((8, 2, 1), 64, True)
    assert kernel.parameters[0].unit_stride


def test_options(run):
    _, module, _ = run(*GENERIC, "--name", "half", "--assume", "none", "--address-width", "32", "--emit", "text")
    (kernel,) = module.kernels
    assert (kernel.name, kernel.address_width, kernel.no_overlap) == ("half", 32, False)
    assert [str(parameter.value.type) for parameter in kernel.parameters] == ["global<f16>", "f32"]
    assert [each.attributes["pieces"] for each in kernel.body.walk() if each.op == "print"] == [("Mode.FAST hi\n",)]


def test_a_file_in_a_package_imports_its_siblings(run, tmp_path):
    (package := tmp_path / "a_package").mkdir()
    (package / "__init__.py").write_text("from .filling import fill")
    (package / "sizes.py").write_text("SMALL, LARGE = 1, 2")
    (package / "filling.py").write_text(f"from .sizes import SMALL\nfrom a_package.sizes import LARGE\n{SOURCE}")
    status, module, _ = run("--kernel", "fill", file="a_package/filling.py")
    assert (status, module.kernels[0].name) == (0, "fill")


def test_alignment_is_promised_only_on_request(run):
    asked, plain = (run(*GENERIC, *more)[1].kernels[0].parameters[0] for more in (["--assume", "alignment"], []))
    assert (asked.alignment, asked.unit_stride, plain.alignment, plain.unit_stride) == (16, False, 0, True)


def test_an_arrays_type_may_be_its_element(run):
    _, module, _ = run(*GENERIC[:2], "--type", "x=f64", *GENERIC[4:])
    assert str(module.kernels[0].parameters[0].value.type) == "global<f64>"


@pytest.mark.parametrize("value", ["2", "2.0"])
def test_a_run_time_number_may_be_fixed_and_keeps_its_type(run, value):
    source = "import cube\n@cube.kernel\ndef k(a: cube.f32 = 1.0): print(a / 3)"
    (kernel,) = run("--const", f"a={value}", source=source)[1].kernels
    assert not kernel.parameters and kernel.body.body[0].operands == [constant(F32, 2 / 3)]


def test_the_module_keeps_the_defaults_that_suit_their_parameters(run):
    source = f"""{SOURCE}
import numpy as np
@cube.kernel
def k(none: int, a: f32 = 3, b=-0.0, on: bool = False, n: cube.u8 = np.int64(7), z: cube.c64 = 2j, w: complex = 1,
      span: Span = Span(0.5, -1), plain: Span = (1, 2), v: cube.Vector[f32, 2] = (4, 5), pair: tuple[int, f32] = (6, 7),
      large: cube.u8 = 256, broken: int = 2.5, absent: f32 = None, short: Span = (1,)): pass"""
    (kernel,) = run("--kernel", "k", source=source)[1].kernels
    kept = " ".join(f"{each.name}={each.default}" for each in kernel.parameters if each.default)
    assert kept == (
        "a=3.0:f32 b=-0.0:f64 on=False:bool n=7:u8 z.real=0.0:f32 z.imag=2.0:f32 w.real=1.0:f64 w.imag=0.0:f64 "
        "span.low=0.5:f32 span.high=-1:i64 plain.low=1.0:f32 plain.high=2:i64 v.0=4.0:f32 v.1=5.0:f32 "
        "pair.0=6:i64 pair.1=7.0:f32"
    )


def test_every_kernel_by_default(run):
    assert [kernel.name for kernel in run(*GENERIC[2:])[1].kernels] == ["fill", "generic"]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SOURCE.encode(),
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("    ", "\t"),
        SOURCE.replace("\n@", "\x0c\n@").rstrip(),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
    ],
    ids=["bom", "crlf", "tabs", "form feed", "latin-1"],
)
def test_files_as_people_save_them(run, saved):
    clean, other = (run("--kernel", "fill", source=source)[1].kernels[0] for source in (SOURCE, saved))
    assert canonical(other) == canonical(clean)
    assert other.body.body[-1].location.text.strip() == "x[size] = span.low  # é"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--kernel", "nope"], 1, "it has fill, generic"),
        ([], 2, "parameter 'x' of kernel 'generic' needs an element type"),
        (GENERIC[:4], 2, "--type y=f32"),
        (GENERIC[:6], 2, "--const mode=VALUE"),
        ([*GENERIC, "--const", "sise=3"], 2, "named 'sise'"),
        ([*GENERIC, "--type", "x=Array[f99]"], 2, "f99"),
        (["--kernel", "fill", "--const", "size=1.5"], 2, "argument 'size'"),
        (["--const", "size"], 2, "NAME=VALUE"),
        ([*GENERIC[2:], "--name", "both"], 2, "one kernel"),
        (["--cube-dim", "2048"], 2, "1 to 1024 units"),
        (["--assume", "luck"], 2, "'luck'"),
        (["--address-width", "16"], 2, "32 or 64"),
        (["--target", "abacus"], 2, "'abacus'"),
    ],
)
def test_wrong_options(run, arguments, status, message):
    code, module, errors = run(*arguments)
    assert (code, module) == (status, None) and message in errors


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "has no kernel"),
        ("x = (1 +\n", "kernels.py:1"),
        ("x = 1\nimport no_such_module\n", "kernels.py:2"),
        ("import sys\nsys.exit(0)", "SystemExit"),
        (b"\x00\xff", "null bytes"),
        ("import cube\n@cube.kernel\ndef k(x: 'Missing'): pass", "the annotation 'Missing'"),
    ],
)
def test_wrong_files(run, source, message):
    code, module, errors = run(source=source)
    assert (code, module) == (1, None) and message in errors and "internal error" not in errors


def test_a_missing_file(run):
    assert run(file="absent.py") == (
        1,
        None,
        "cube-frontend: error: cannot read absent.py: No such file or directory\n",
    )


def test_the_file_imports_its_neighbours_which_may_print_by_any_means(tmp_path):
    noise = "import ctypes, os, sys; os.system('echo a'); ctypes.CDLL(None).puts(b'b'); sys.__stdout__.write('c')\n"
    (tmp_path / "neighbour.py").write_text(noise + "import cube\n@cube.func\ndef one(): return 1\n")
    (tmp_path / "k.py").write_text("import cube, neighbour\n@cube.kernel\ndef k(): print(neighbour.one())\n")
    command = [sys.executable, "-c", "from cube.cli import main; main()", tmp_path / "k.py", "--cube-dim", "1"]
    (kernel,) = load_module(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout).kernels
    assert kernel.body.body[0].attributes["pieces"] == ("1\n",)
