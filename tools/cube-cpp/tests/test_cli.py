import json

import pytest

from cube_cpp.cli import command, tool
from cube_ir.files import load_module

KERNEL = "kernel fill(%x: global<f32> {rank=1}, %v: f32) {cube_dim=(8, 1, 1)} {\n  store %x, 0:i64, %v\n}\n"


@pytest.fixture
def run(tmp_path):
    def run(*arguments, text=KERNEL, status=0):
        (tmp_path / "in.cube").write_text(text)
        with pytest.raises(SystemExit) as ending:
            tool.run(command, [str(tmp_path / "in.cube"), "-o", str(tmp_path / "out"), *arguments])
        assert ending.value.code == status
        assert (tmp_path / "out").exists() == (status == 0)
        return (tmp_path / "out").read_bytes() if status == 0 else None

    return run


def test_the_views_agree_with_the_module(run):
    options = "--target", "hip", "--arch", "gfx1100"
    module = load_module(run(*options))
    (artifact,) = module.artifacts
    assert (artifact.target, artifact.triple) == ("hip", "gfx1100")
    assert [stage.name for stage in module.stages] == ["cube-cpp"]
    assert run(*options, "--emit", "source") == artifact.files["source"]
    (manifest,) = json.loads(run(*options, "--emit", "manifest"))
    assert manifest == json.loads(artifact.manifest)
    assert (manifest["symbol"], manifest["info_bytes"]) == ("fill_kernel", 24)
    assert manifest["buffers"][0]["access"] == "write"
    assert b"cube_result launch_fill(" in run(*options, "--emit", "header")


@pytest.mark.parametrize("arguments", [(), ("--target", "opencl"), ("--target", "cuda", "--arch", "gfx942")])
def test_wrong_usage(run, arguments):
    run(*arguments, status=2)


def test_a_refusal_writes_nothing(run, capsys):
    run("--target", "metal", text=KERNEL.replace("f32", "f64"), status=1)
    assert "default_float=f32" in capsys.readouterr().err
