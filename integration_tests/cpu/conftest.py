from functools import cache

import numpy as np
import pytest
from integration_tests.levels import LEVELS

import cube
from cube_llvm_cpu import compile_module
from cube_opt import optimise
from cube_run import devices


@cache
def loaded(module, level):
    return devices.load("cpu", compile_module(optimise(module), cpu=level, schedule="cubes"))


@pytest.fixture(params=LEVELS)
def launch(request):
    def run(kernel, cubes, units, *arguments):
        with cube.device("sim"):
            variant = kernel.specialize(cubes, units, *arguments)
        loaded(variant.module, request.param).launch((*np.atleast_1d(cubes).tolist(), 1, 1)[:3], arguments)

    return run


@pytest.fixture
def agrees(launch):
    """Compares with `sim`."""

    def run(kernel, cubes, units, *arguments):
        expected = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        with cube.device("sim"):
            kernel[cubes, units](*expected)
        launch(kernel, cubes, units, *arguments)
        np.testing.assert_equal(list(arguments), expected)

    return run
