"""What it takes for two runs of a case to agree."""

import numpy as np
from integration_tests.fuzz.case import Arguments, scalars_of
from shared.tests.expansions.accuracy import BOUNDS, ulps


class Difference(Exception):
    """Its first argument is what shrinking must keep true, and its second the details."""


def expect_same_memory(got: Arguments, expected: Arguments) -> None:
    """Byte for byte, once what may differ has been taken from `expected`."""
    for name, memory in got.memory.items():
        view, wanted, other = got.values[name], expected.values[name], expected.memory[name]
        for part, right in zip(scalars_of(memory), scalars_of(other), strict=True):
            np.copyto(part, right, where=(part != part) & (right != right))
        if name.startswith("near_"):  # see maths.py
            _, function, type = name.split("_")
            bound = BOUNDS[function][type == "f64"] + 0.5  # `sim` rounds a wider result
            np.copyto(view, wanted, where=ulps(view, wanted.astype(np.longdouble)) <= bound)
        if not np.array_equal(memory.view(np.uint8), other.view(np.uint8)):
            wrong = [at for at in np.ndindex(view.shape) if str(view[at]) != str(wanted[at])]
            details = [f"{name}{[*at]} is {view[at]}, not {wanted[at]}" for at in wrong[:3]]
            raise Difference("other results", "\n".join(details) or f"memory around '{name}' changed")
