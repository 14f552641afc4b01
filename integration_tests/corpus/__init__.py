"""One corpus of run tests for every device and target. `case.py` says what a case is.

Expected values come from Python, NumPy, ml_dtypes or mpmath, never from Cube.
"""

# Importing a file adds its cases.
from . import (  # noqa: F401
    aggregates,
    atomics,
    control,
    conversions,
    faults,
    floats,
    fragments,
    integers,
    maths,
    planes,
    topology,
    views,
)
from .case import CASES, Case

__all__ = ["CASES", "Case"]
