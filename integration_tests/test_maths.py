"""The maths library as machine code, at every instruction level that this machine can run."""

import numpy as np
import pytest
from integration_tests.compiled_maths import Compiled
from integration_tests.levels import LEVELS
from shared.tests.expansions.accuracy import BOUNDS, EXACT_ANSWERS, maths_inputs, reference, ulps
from shared.tests.expansions.harness import assert_same

from cube_ir import arrays
from cube_ir.types import F32, F64

pytestmark = [pytest.mark.parametrize("cpu", LEVELS), pytest.mark.parametrize("type", [F32, F64], ids=str)]


@pytest.mark.parametrize("op", BOUNDS)
def test_error_is_within_the_bound(op, type, cpu):
    function, inputs = Compiled(op, type, cpu, units=16), maths_inputs(op, type, 1000, np.random.default_rng(7))
    errors = ulps(function(*inputs), reference(op, *inputs))
    assert errors.max() <= BOUNDS[op][type is F64], [values[errors.argmax()] for values in inputs]
    if op in EXACT_ANSWERS:
        *arguments, expected = np.array(EXACT_ANSWERS[op], arrays.dtype(type))
        assert function(*arguments).tolist() == expected.tolist()


@pytest.mark.parametrize("op", ["exp", "log", "erf", "pow", "rsqrt"])
def test_the_bits_do_not_depend_on_the_gang(op, type, cpu):
    inputs = maths_inputs(op, type, 200, np.random.default_rng(8))
    wide, short, scalar = (Compiled(op, type, cpu, **shape)(*inputs) for shape in ({}, {"units": 3}, {"scalar": True}))
    assert_same(short, wide, *inputs)
    assert_same(scalar, wide, *inputs)


@pytest.mark.parametrize("op", ["exp", "exp2", "log", "log2", "log10", "pow", "tanh"])
def test_fast_versions_stay_close(op, type, cpu):
    inputs = np.random.default_rng(9).uniform(0.01, 8, (1 + (op == "pow"), 1000)).astype(arrays.dtype(type))
    got, eps = Compiled(op, type, cpu, units=16, fast=True)(*inputs), np.finfo(inputs.dtype).eps
    np.testing.assert_allclose(got, reference(op, *inputs), rtol=(100 if op == "pow" else 4) * eps, atol=2 * eps)
