"""The stand-ins notice what would go wrong on a GPU; if they did not, running on them would show little."""

import ctypes
from functools import cache

import pytest
from integration_tests.gpu import host

pytestmark = pytest.mark.compilers

WRONG = {
    "cuda": {
        "add_overflow": "x[0] = x[0] + 2147483647;",
        "shift_out_of_bounds": "x[0] = 1 << (x[0] + 31);",
        "float_cast_overflow": "x[0] = int(x[0] * 1e10f);",
        "different barriers": "if (threadIdx.x) __syncthreads(); else __syncthreads();",
        "never comes": "if (threadIdx.x) __syncwarp(~0u); __syncthreads();",
        "leaves out its own lane": "__ballot_sync(1, true);",
        "misaligned": "*(cube::Run<2>*)&x[0] = {}; *(cube::Run<2>*)&x[1] = {};",
        "Segmentation": "((int*)4096)[0] = 1;",
    },
    "hip": {"has returned": "if (threadIdx.x == 0) return; __syncthreads();"},
}
RAGGED = """
    int votes = 0;
    for (unsigned k = 0; k < threadIdx.x % 3; k++) {
        if (threadIdx.x % 2) votes += __popcll(__ballot(true));
    }
    x[threadIdx.x] = 100 * votes + __popcll(__ballot(true));
"""


@cache
def library(target):
    bodies = [*WRONG[target].values(), RAGGED] if target == "hip" else WRONG[target].values()
    kernels = [f'extern "C" __global__ void k{at}_kernel(int* x) {{ {body} }}' for at, body in enumerate(bodies)]
    include = "#include <hip/hip_runtime.h>\n" * (target == "hip")
    include += "namespace cube { template <int count> struct alignas(4 * count) Run { int at[count]; }; }\n"
    return host.compile_source(include + "\n".join(kernels), [f"k{at}_kernel" for at in range(len(kernels))], target)


def run(target, place, units=32):
    values = (ctypes.c_int * units)(*[1] * units)
    pointer = ctypes.pointer(values)
    host.launch(library(target), f"k{place}_kernel", [ctypes.addressof(pointer)], (1, 1, 1), (units, 1, 1), target)
    return list(values)


@pytest.mark.parametrize("target, problem", [(target, problem) for target in WRONG for problem in WRONG[target]])
def test_wrong_code_is_noticed(target, problem):
    with pytest.raises(AssertionError, match=problem):
        run(target, list(WRONG[target]).index(problem))


def test_lanes_meet_as_control_flow_brings_them():
    # Lanes 1 and 5 vote on the first trip, lane 5 alone on the second, and all six after the loop.
    assert run("hip", 1, units=6) == [6, 206, 6, 6, 6, 306]
