"""Installs what Cube is measured against, under `.peers/`, and says how to start a process that uses it.

The peers get a virtual environment of their own because Numba pins its own llvmlite.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".peers"
ENVIRONMENT = PEERS / "python"
PYTHON = ENVIRONMENT / "bin" / "python"

PACKAGES = {
    "pocl": ("pyopencl",),
    "intel": ("pyopencl", "intel-opencl-rt", "intel-cmplr-lib-rt"),
    "numba": ("numba",),
    "torch": ("torch==2.13.0", "numpy"),
}


def install(peer: str) -> None:
    """Install `peer` unless an earlier call finished doing so."""
    done = PEERS / f"{peer}.installed"
    if done.exists():
        return
    print(f"Installing {peer} into {PEERS}", file=sys.stderr)
    if not PYTHON.exists():
        _run(sys.executable, "-m", "venv", ENVIRONMENT)
    _run(PYTHON, "-m", "pip", "install", "--quiet", *PACKAGES[peer])
    if peer == "pocl":
        if not shutil.which("micromamba"):
            raise SystemExit("PoCL comes from conda-forge: put micromamba on PATH, or leave pocl out")
        _run("micromamba", "create", "--yes", "--quiet", "-p", PEERS / "pocl", "-c", "conda-forge", "pocl-cpu")
    if peer == "intel":
        vendors = _vendors(peer)
        vendors.mkdir(parents=True, exist_ok=True)
        (vendors / "intel.icd").write_text(f"{ENVIRONMENT / 'lib' / 'libintelocl.so'}\n")
    done.touch()


def variables(peer: str) -> dict[str, str]:
    """Environment variables under which `peer` is the only OpenCL runtime that a process can find."""
    if peer == "pocl":
        return {"OCL_ICD_VENDORS": str(_vendors(peer)), "POCL_CACHE_DIR": str(PEERS / "pocl-cache")}
    return {"OCL_ICD_VENDORS": str(_vendors(peer)), "LD_LIBRARY_PATH": str(ENVIRONMENT / "lib")}


def _vendors(peer: str) -> Path:
    return PEERS / peer / "etc" / "OpenCL" / "vendors"


def _run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise SystemExit(f"this command failed: {' '.join(map(str, command))}")
