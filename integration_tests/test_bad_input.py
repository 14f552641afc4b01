"""Bad input to any tool gives one message and status 1, and leaves the old output alone.

Most cases call the script's function in this process. test_limits.py and test_pipe.py have refusals by real ones.
"""

import io
import sys
from importlib.metadata import entry_points

import pytest

from cube_ir.text import parse_module
from cube_ir.wire import encode

ARGUMENTS = {
    "cube-frontend": ["kernel.py", "--cube-dim", "8", "-o", "old"],
    "cube-opt": ["-o", "old"],
    "cube-llvm-cpu": ["-o", "old"],
    "cube-cpp": ["--target", "cuda", "-o", "old"],
    "cube-run": ["--device", "sim", "--cubes", "1", "--arg", "x=zeros:8", "--save", "x=old"],
}
GOOD = """
location @0 = "source.py":7 {text="x[0] = 1 + 2"}
kernel k(%x: global<f32> {rank=1}) {
  %sum: f32 = add 1.0:f32, 2.0:f32 @0
  store %x, 0:i64, %sum
}
"""
ILL_TYPED = GOOD.replace("2.0:f32", "2:i32")
BINARY = encode(parse_module(GOOD))
BAD_MODULES = {
    "empty": (b"", "empty"),
    "cut inside a field": (BINARY[:60], "truncated"),
    "cut between fields": (BINARY[:-6], "truncated"),
    "cut text": (GOOD[:-3].encode(), "the end of the input"),
    "ill-typed": (encode(parse_module(ILL_TYPED)), "must be f32, not i32\n  --> source.py:7"),
    "ill-typed text": (ILL_TYPED.encode(), "must be f32, not i32\n  --> source.py:7"),
    "another format": (b"\x93NUMPY\x01\x00", "not a Cube module"),
}
SOURCE = "import cube\n\n@cube.kernel\ndef k(x: cube.Array[cube.i32]):\n    x[0] = (1 + x[1])\n"
BAD_SOURCES = {
    "empty": ("", "kernel"),
    "truncated": (SOURCE[:-5], "kernel.py:5"),
    "ill-typed": (SOURCE.replace("1 +", "1.5 +"), "kernel.py:5"),
    "raises on import": ("raise ValueError('no such luck')", "no such luck"),
}
SCRIPTS = entry_points(group="console_scripts")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # the frontend adds the file's folder

    def run(tool, arguments, data=b""):
        monkeypatch.setattr(sys, "argv", [tool, *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        with pytest.raises(SystemExit) as exit:
            SCRIPTS[tool].load()()
        return exit.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def assert_refused(run, tmp_path):
    def check(tool, data, message):
        (tmp_path / "old").write_bytes(b"precious")
        status, output, errors = run(tool, ARGUMENTS[tool], data)
        assert errors.startswith(f"{tool}: error: ") and message in errors
        assert errors.count(f"{tool}: ") == 1 and "Traceback" not in errors
        assert (status, output) == (1, "")
        assert (tmp_path / "old").read_bytes() == b"precious"
        assert {path.name for path in tmp_path.iterdir()} <= {"old", "kernel.py", "__pycache__"}

    return check


@pytest.mark.parametrize("tool", [*ARGUMENTS][1:])
@pytest.mark.parametrize("case", BAD_MODULES)
def test_bad_modules(tool, case, assert_refused):
    assert_refused(tool, *BAD_MODULES[case])


@pytest.mark.parametrize("case", BAD_SOURCES)
def test_bad_sources(case, assert_refused, tmp_path):
    source, message = BAD_SOURCES[case]
    (tmp_path / "kernel.py").write_text(source)
    assert_refused("cube-frontend", b"", message)


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_the_same_command_accepts_good_input(tool, run, tmp_path):
    (tmp_path / "kernel.py").write_text(SOURCE)
    assert run(tool, ARGUMENTS[tool], BINARY) == (0, "", "")
    assert (tmp_path / "old").stat().st_size > 0


def test_a_print_that_the_locale_cannot_spell_is_escaped(shell, tmp_path):
    (tmp_path / "k.txt").write_text('kernel k() { print {pieces=("é")} }', encoding="utf-8")
    assert shell("PYTHONIOENCODING=ascii cube-run k.txt --device sim --cubes 1").stdout == rb"\xe9"


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_help_has_an_example_and_wrong_usage_is_status_2(tool, run):
    assert tool in run(tool, ["--help"])[1].partition("Example:")[2]
    assert run(tool, ["--no-such-option"])[0] == 2
