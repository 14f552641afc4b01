"""Cube on CUDA beside hand-written CUDA C++ and Numba: `python -m benchmarks.gpu`. docs/cuda.md has the rest."""

from pathlib import Path

TWINS = Path(__file__).with_name("twins.cu")
