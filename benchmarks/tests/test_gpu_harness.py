"""What can be checked of the GPU benchmark on the CPU. integration_tests/cuda_device/ runs it over a mock driver."""

import sys

import pytest
import torch
from benchmarks.gpu import __main__ as command
from benchmarks.gpu.library import cases_of, checked_launch

MEMORY = cases_of("library-memory", 64)
WORKER = """
import json, sys
for name in sys.argv[6:]:
    if name == "fatal":
        sys.exit("last words")
    print(json.dumps([name, {"runs": 1}]), flush=True)
"""


def test_the_library_is_checked_before_it_is_timed():
    x = checked_launch("cube", MEMORY["contiguous bf16 64x64 transposed"], "cpu")()
    assert (x.shape, x.dtype) == ((64, 64), torch.bfloat16)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("sum f32 64x64, axis 0", lambda x: x.sum(1)),
        ("sum f32 64x64, axis 0", lambda x: x.sum(0, keepdim=True)),
        ("sum bf16 64x64, axis 1", lambda x: x.sum(1) * torch.nan),
        ("argmax f32 64x64, axis 1", lambda x: x.argmax(1) ^ 1),
        ("uniform f32 64x64", lambda x: torch.full_like(x, 0.5)),
    ],
)
def test_a_wrong_answer_of_the_library_gets_no_time(name, wrong):
    checked_launch("cube", MEMORY[name]._replace(cube=MEMORY[name].torch), "cpu")
    with pytest.raises(AssertionError, match=name):
        checked_launch("cube", MEMORY[name]._replace(cube=wrong), "cpu")


@pytest.mark.parametrize("contender", ["memcpy", "negate"])
@pytest.mark.parametrize(
    ("name", "moved"),
    [("sum bf16 64x64, axis 1", 8192 + 128), ("quantize f32 64x64", 16384 + 4096 + 512), ("normal f32 64x64", 16384)],
)
def test_the_copy_moves_as_many_bytes_as_the_function(contender, name, moved):
    assert 2 * checked_launch(contender, MEMORY[name]._replace(cube=MEMORY[name].torch), "cpu")().nbytes == moved


def test_a_case_that_ends_its_process_leaves_the_rest_to_run(tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\nexec '{sys.executable}' -Sc '{WORKER}' \"$@\"")
    python.chmod(0o700)
    monkeypatch.setattr(command, "DEADLINE", float("inf"))
    assert command.Workers(1, 1, str(python)).run("numba-cuda", ["first", "fatal", "last"]) == {
        "first": {"runs": 1},
        "fatal": {"error": "the process ended with status 1: last words"},
        "last": {"runs": 1},
    }
