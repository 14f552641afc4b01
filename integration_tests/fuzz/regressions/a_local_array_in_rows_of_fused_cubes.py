import cube
from cube import i64

SEED = 161105
LAUNCH = {"cubes": (5, 1, 1), "units": (64, 1, 1), "address_width": 32, "plain": True}
ARGUMENTS = {
    "in_u32": ("u32", (329,), "packed"),
    "out_int": ("i64", (320, 4), "packed"),
    "out_u32": ("u32", (320, 4), "packed"),
}


@cube.kernel(bounds="masked")
def fuzzed(in_u32, out_int, out_u32):
    i = cube.ABSOLUTE_POS
    v4 = in_u32[i % len(in_u32)]
    own6 = cube.local(i64, 6)
    for k in range(6):
        own6[k] = 0
    out_u32[i, 1] ^= v4
    out_int[i, 3] ^= own6[1]
