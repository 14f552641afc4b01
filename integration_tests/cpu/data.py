"""Inputs whose sums and products are exact."""

import numpy as np

RANDOM = np.random.default_rng(5)


def floats(*shape):
    return RANDOM.integers(-99, 99, shape).astype(np.float32)
